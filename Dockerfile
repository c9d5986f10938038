# The runtime image must bring NVRTC and cuBLASLt. For the CPU alone, RUNTIME=debian:12-slim will do.
ARG RUNTIME=nvidia/cuda:12.9.1-runtime-ubuntu24.04

FROM debian:12-slim AS build
WORKDIR /src
COPY scripts/install-packages scripts/packages.txt scripts/
RUN scripts/install-packages
COPY . .
RUN scripts/bundle /opt/skud

FROM ${RUNTIME}
# The daemon compiles the CPU's kernels when it first needs them.
RUN apt-get update \
 && apt-get install -y --no-install-recommends g++ \
 && rm -rf /var/lib/apt/lists/*
RUN groupadd --gid 10001 skud \
 && useradd --uid 10001 --gid skud --home-dir /var/lib/skud --shell /usr/sbin/nologin skud \
 && install -d -o skud -g skud /run/skud /var/lib/skud
COPY --from=build /opt/skud /opt/skud
# The base image asks for a driver as new as itself. skud loads only machine code, which any driver of
# the same major version runs.
ENV NVIDIA_REQUIRE_CUDA="cuda>=12.3"
ENV PATH=/opt/skud/bin:$PATH \
    SKUD_ADDRESS=unix:/run/skud/skud.sock \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
VOLUME ["/run/skud", "/var/lib/skud"]
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["skuctl", "status", "--timeout", "9"]
ENTRYPOINT ["skud", "--group", "10001", "--db", "/var/lib/skud/skud.db"]
