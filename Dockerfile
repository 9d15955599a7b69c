# Targets: cpu, cuda (the default) and bench. See docs/install.md.
ARG PYTHON=3.12

FROM python:${PYTHON}-slim AS wheel
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY gpuclust gpuclust
COPY kernels kernels
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel .

FROM python:${PYTHON}-slim AS cpu
COPY --from=wheel /wheel /wheel
RUN pip install --no-cache-dir "$(echo /wheel/*.whl)[distributed]" \
    && useradd --create-home --uid 1000 gpuclust \
    && install -d -o gpuclust /data
# Caches go where any user may write, so that `docker run --user` works.
ENV CUPY_CACHE_DIR=/tmp/cupy MPLCONFIGDIR=/tmp/matplotlib NUMBA_CACHE_DIR=/tmp/numba
USER 1000
WORKDIR /data
ENTRYPOINT ["gpuclust"]
CMD ["--help"]

# CuPy's wheels bring the CUDA toolkit, and the NVIDIA container runtime brings the driver.
FROM cpu AS gpu-base
ARG CUDA=13
USER root
RUN pip install --no-cache-dir "$(echo /wheel/*.whl)[cuda${CUDA}]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000

FROM gpu-base AS bench
ARG CUDA=13
USER root
COPY pyproject.toml /opt/gpuclust/
RUN apt-get update \
    && apt-get install -y --no-install-recommends goaccess \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir "pip>=25.1" \
    && pip install --no-cache-dir --group /opt/gpuclust/pyproject.toml:bench "cuml-cu${CUDA}"
COPY bench /opt/gpuclust/bench
ENV PYTHONPATH=/opt/gpuclust
USER 1000
ENTRYPOINT ["python", "-m", "bench"]
CMD ["quick"]

FROM gpu-base AS cuda
