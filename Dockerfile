ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch
# `prebuilt` takes what scripts/release/binary has left in dist/, and so needs no compiler and no emulator.
ARG BINARY=compiled

FROM ${BUILD_IMAGE} AS compiled
WORKDIR /src
COPY . .
RUN scripts/release/binary && mv dist / && rm -rf target

FROM scratch AS prebuilt
COPY dist /dist

FROM ${BINARY} AS files

FROM ${RUNTIME_IMAGE}
ARG TARGETARCH
COPY --from=files /dist/root-${TARGETARCH}/ /
ENV PATH=/usr/local/bin:/usr/bin:/bin JOBWEIR_GRPC_ADDR=0.0.0.0:9090 JOBWEIR_HTTP_ADDR=0.0.0.0:8080
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
EXPOSE 9090 8080
ENTRYPOINT ["/usr/local/bin/jobweir"]
CMD ["serve"]
