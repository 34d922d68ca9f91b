# Ulmus with both its sandboxes. docs/cluster.md says how to run it.
FROM debian:bookworm-slim

RUN apt-get update \
 && apt-get install --yes --no-install-recommends python3-venv runsc \
 && rm -rf /var/lib/apt/lists/*

# Extras of Ulmus ([local] includes these two), and the packages that your candidates import.
ARG EXTRAS="[floorplans,simulators]"
ARG PACKAGES=""
COPY pyproject.toml constraints.txt README.md LICENSE /usr/src/ulmus/
COPY src /usr/src/ulmus/src
RUN python3 -m venv /opt/ulmus \
 && /opt/ulmus/bin/pip install --no-cache-dir --constraint /usr/src/ulmus/constraints.txt \
    "/usr/src/ulmus$EXTRAS" $PACKAGES \
 && useradd --create-home --uid 1000 ulmus

ENV PATH=/opt/ulmus/bin:$PATH
USER ulmus
WORKDIR /home/ulmus
EXPOSE 8640
ENTRYPOINT ["ulmus"]
CMD ["serve", "--host", "0.0.0.0"]
