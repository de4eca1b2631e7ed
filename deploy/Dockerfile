# From the root of the repository: docker build -f deploy/Dockerfile -t tejo .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo install --locked --all-features --path apps --root /opt/tejo

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/tejo --shell /usr/sbin/nologin tejo \
    && install --directory --owner tejo --group tejo /var/lib/tejo /data
COPY --from=build /opt/tejo/bin/tejo /usr/local/bin/tejo
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /data
EXPOSE 7878 7879
ENTRYPOINT ["tejo"]
# It needs TEJO_TOKEN.
CMD ["serve", "--listen", "0.0.0.0:7878", "--state-dir", "/var/lib/tejo/state"]
