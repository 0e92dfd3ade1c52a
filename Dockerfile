FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin taskhold && strip target/release/taskhold

FROM debian:trixie-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/taskhold /usr/local/bin/
RUN useradd --system --uid 10001 taskhold && install -d -o taskhold /data
USER 10001
WORKDIR /data

# Off loopback, the server refuses to start without TASKHOLD_API_KEY or a configuration with keys.
ENV TASKHOLD_LISTEN=0.0.0.0:8080
EXPOSE 8080
# Bash can open a socket, which spares the image an HTTP client.
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["bash", "-c", \
    "exec 3<>/dev/tcp/127.0.0.1/8080 && printf 'GET /ready HTTP/1.0\\r\\nHost: localhost\\r\\n\\r\\n' >&3 && read -r _ status _ <&3 && [ $status = 200 ]"]
ENTRYPOINT ["taskhold"]
CMD ["serve"]
