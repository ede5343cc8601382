# In full, because buildah and podman assume no registry.
ARG GO_IMAGE=docker.io/library/golang:1.26
# The build runs on the builder's own processor and cross-compiles, so nothing is emulated.
# Older buildah leaves the variable empty here, and calls that processor "local".
FROM --platform=${BUILDPLATFORM:-local} $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=devel
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH \
    go build -trimpath -tags timetzdata -ldflags "-s -w -X main.release=$VERSION" -o /decklog ./cmd/decklog

FROM scratch
LABEL org.opencontainers.image.title=decklog org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/LICENSE /decklog /
USER 65532:65532
ENTRYPOINT ["/decklog"]
