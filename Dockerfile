# Any Debian-like image with Python 3.11, venv and glibc 2.28 or later.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
# cpu, or cu130 for CUDA.
ARG TORCH=cpu
ARG TORCH_INDEX=https://download.pytorch.org/whl/${TORCH}
# For a site's own mirror of PyPI. pip reads both from the environment.
ARG PIP_INDEX_URL
ARG PIP_CERT
ENV PATH=/opt/f2s/bin:${PATH} PIP_NO_CACHE_DIR=1
WORKDIR /source

COPY constraints.txt .
RUN python3 -m venv /opt/f2s \
    && pip install --no-compile --no-deps -c constraints.txt --index-url "${TORCH_INDEX}" torch

COPY . .
RUN pip install --no-compile -c constraints.txt . \
    && pip check \
    && cd /opt/f2s/lib/python3*/site-packages \
    && rm -rf torch/include torch/test torch/bin/test_* \
    && find . -type d -name tests -prune -exec rm -r {} +

FROM ${BASE_IMAGE}
COPY --from=build /opt/f2s /opt/f2s
# Nothing can be cached in a read-only root, and Python's own images ship the standard library
# uncompiled. Hashes, unlike file times, survive conversion to another image format.
RUN useradd --create-home --uid 10001 f2s \
    && python3 -m compileall -q -f -j 0 --invalidation-mode unchecked-hash \
        -x '/(test|tests|torch/testing/_internal)/' \
        /opt/f2s/lib "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"

# Apptainer passes on every variable of the host that the image does not set.
ENV PATH=/opt/f2s/bin:${PATH} PYTHONHOME="" PYTHONPATH="" PYTHONNOUSERSITE=1 LANG=C.UTF-8

LABEL org.opencontainers.image.title="f2s" \
    org.opencontainers.image.description="Predict a person's structural connectome from their fMRI"
USER 10001
WORKDIR /tmp
# As process 1, Python ignores the default SIGTERM.
STOPSIGNAL SIGINT
ENTRYPOINT ["f2s"]
CMD ["--help"]
