FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/ ./cmd/access-log-processor ./cmd/zkgroups

FROM alpine:3
RUN adduser -D -H -u 10001 processor && install -d -o processor /data
COPY --from=build /out/ /usr/local/bin/
USER 10001
WORKDIR /data
ENTRYPOINT ["access-log-processor"]
CMD ["run"]
