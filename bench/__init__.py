"""Speed and quality benchmarks. They are not part of the installed package."""
