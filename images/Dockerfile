# FRR and ExaBGP. `fabriclab image` builds this, with its own copy of ExaBGP in the folder `added`.
ARG BASE
FROM ${BASE}
RUN if [ ! -e /usr/lib/frr ] && command -v apt-get >/dev/null; then \
        apt-get update -qq && \
        DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends \
            frr iproute2 iputils-ping procps python3 && \
        rm -rf /var/lib/apt/lists; \
    fi
COPY added /
COPY entrypoint.sh /opt/fabriclab/
ENV PYTHONPATH=/opt/fabriclab
RUN for program in /usr/lib/frr/zebra python3 ip; do \
        command -v "$program" >/dev/null || { echo "missing $program"; exit 1; }; \
    done && python3 -m exabgp version
ENTRYPOINT ["sh", "/opt/fabriclab/entrypoint.sh"]
CMD []
