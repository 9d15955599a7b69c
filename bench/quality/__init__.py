"""One quality benchmark for all methods and families of data: python -m bench.quality --data DIR"""
