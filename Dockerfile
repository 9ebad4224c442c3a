# The sidecar. docs/deployment.md explains it, and scripts/check-container tests it.
# BASE may be any Debian-like image with Python 3.11 and its venv module.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ARG EXTRAS=openpi,gr00t,lerobot,vla-eval,oft,record
WORKDIR /src
COPY . .
RUN python3 -m venv /opt/freespeed \
    && /opt/freespeed/bin/pip install --no-cache-dir --only-binary :all: \
        --constraint constraints.txt ".[${EXTRAS}]" \
    && /opt/freespeed/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
RUN groupadd --gid 10001 freespeed \
    && useradd --uid 10001 --gid 10001 --no-create-home --shell /usr/sbin/nologin freespeed \
    && install -d -o 10001 -g 10001 /recordings /state
COPY --from=build /opt/freespeed /opt/freespeed
ENV PATH=/opt/freespeed/bin:/usr/local/bin:/usr/bin:/bin
# Beyond loopback the sidecar starts only with a token, and TLS or FREESPEED_PLAINTEXT.
ENV FREESPEED_LISTEN=0.0.0.0:50051
ENV FREESPEED_METRICS=0.0.0.0:9464
ENV FREESPEED_STATE_DIR=/state
# Containers restart with nobody watching, so this one starts paused.
ENV FREESPEED_RATE=0
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 50051 9464
HEALTHCHECK --interval=15s --timeout=10s --start-period=20s \
    CMD ["python", "-m", "freespeed.service.probe"]
ENTRYPOINT ["freespeed"]
CMD ["serve"]
