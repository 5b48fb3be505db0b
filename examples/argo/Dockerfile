# Argo's executor image with kubestep in front. Give it to the controller as --executor-image, and every resource
# template of the cluster runs on kubestep. Every other argoexec command is handed on to Argo's binary.
#
#   docker build --build-arg ARGOEXEC=<the executor image of your Argo release> -t <your image> examples/argo
ARG ARGOEXEC
ARG KUBESTEP=localhost/kubestep:dev

FROM ${KUBESTEP} AS kubestep

FROM ${ARGOEXEC}
COPY --from=kubestep /usr/local/bin/kubestep /opt/kubestep/argoexec
ENV PATH=/opt/kubestep:${PATH}
