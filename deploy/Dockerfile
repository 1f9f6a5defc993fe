# One image with both provisioners. From the repository's root, with over 9 GiB of memory:
#   docker build -f deploy/Dockerfile -t IMAGE .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin ebs-provisioner --bin fsx-provisioner

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/ebs-provisioner /src/target/release/fsx-provisioner /usr/local/bin/
USER 65532:65532
CMD ["ebs-provisioner", "--help"]
