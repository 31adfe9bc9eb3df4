FROM --platform=$BUILDPLATFORM golang:1.27-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags="-s -w -X github.com/agenttx-go/agenttx/internal/version.release=$VERSION" -o /agenttx ./cmd/agenttx

# Alpine brings root certificates for tools that are HTTPS services, and wget for the health check.
FROM alpine:3.23.7
RUN adduser -D -u 10001 agenttx && install -d -o agenttx -g agenttx -m 700 /data
COPY --from=build /agenttx /usr/local/bin/agenttx
USER 10001:10001
# Beyond loopback the node starts only with AGENTTX_TOKEN.
ENV AGENTTX_DATA_DIR=/data AGENTTX_LISTEN_ADDR=0.0.0.0:50051 AGENTTX_LOG_FORMAT=json
VOLUME /data
EXPOSE 50051
HEALTHCHECK --interval=5s --timeout=3s --start-period=1m CMD ["wget", "-qO-", "http://127.0.0.1:50051/healthz"]
ENTRYPOINT ["agenttx"]
CMD ["serve"]
