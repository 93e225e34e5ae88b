# From the repository's root: docker build --file containers/Dockerfile --tag isoweave .
ARG BASE=docker.io/library/python:3.14-slim

FROM ${BASE} AS system
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends procps \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt
ENV PATH=/opt/isoweave/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin LANG=C.UTF-8

# Bytecode is not checked against its source's date, which image formats round.
FROM system AS dependencies
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends g++ zlib1g-dev
COPY containers/requirements.txt /source/
RUN python3 -m venv --without-pip /opt/isoweave \
    && pip --python /opt/isoweave/bin/python3 install --no-cache-dir --no-compile --no-deps -r /source/requirements.txt \
    && /opt/isoweave/bin/python3 -m compileall -q --invalidation-mode unchecked-hash /opt/isoweave/lib

FROM dependencies AS package
COPY LICENSE README.md pyproject.toml containers/isoweave_image.py /source/
COPY python /source/python
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /source \
    && pip --python /opt/isoweave/bin/python3 install --no-compile --no-deps --prefix /package /wheel/*.whl \
    && cd /package/lib/python3*/site-packages \
    && install --mode 644 /source/isoweave_image.py . \
    && echo 'import isoweave_image' > isoweave_image.pth \
    && python3 -m compileall -q --invalidation-mode unchecked-hash -s /package -p /opt/isoweave /package/lib

FROM system AS installed
COPY --from=dependencies /opt/isoweave /opt/isoweave
COPY --from=package /package /opt/isoweave
ENV NUMBA_CACHE_DIR=/opt/isoweave/kernels

FROM installed AS kernels
COPY containers/warm_up.py /
RUN python3 /warm_up.py fill
USER 54321:54321
RUN HOME=/nonexistent python3 /warm_up.py check

FROM installed
COPY --from=kernels /opt/isoweave/kernels /opt/isoweave/kernels
LABEL org.opencontainers.image.title=isoweave org.opencontainers.image.licenses=MIT
CMD ["isoweave", "--help"]
