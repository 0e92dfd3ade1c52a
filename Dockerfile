FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin taskhold && strip target/release/taskhold

FROM debian:trixie-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/target/release/taskhold /usr/local/bin/
COPY deploy/healthcheck /usr/local/bin/
RUN useradd --system --uid 10001 taskhold && install -d -o taskhold /data
USER 10001

# A SQLite database and its secret key are kept in the working directory.
WORKDIR /data
VOLUME /data

# Off loopback, the server refuses to start without TASKHOLD_API_KEY or a configuration with keys.
ENV TASKHOLD_LISTEN=0.0.0.0:8080
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=10s --start-period=10s CMD ["healthcheck"]
ENTRYPOINT ["taskhold"]
CMD ["serve"]
