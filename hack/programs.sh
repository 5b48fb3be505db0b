#!/usr/bin/env bash
# Finds or installs the programs of the local cluster, and prints the folder to put first on PATH.
#
#   programs.sh [pods]    with "pods", also what a node needs, as far as it can be had
#
# They come from PATH, else from conda-forge if micromamba is there, else from source. CLUSTER_FROM=path, conda or
# source forces one. CLUSTER_TOOLS is the cache.
set -euo pipefail

hack=$(cd "$(dirname "$0")" && pwd)
cache=${CLUSTER_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/kubestep}
conda_version=1.34.3

have() { for program; do command -v "$program" >/dev/null || return; done; }
say() { echo "cluster: $*" >&2; }

from_conda() {
  local prefix=$cache/conda-$conda_version
  if [[ ! -f $prefix/complete ]]; then
    say "installing Kubernetes $conda_version and etcd from conda-forge into $prefix"
    rm -rf "$prefix"
    micromamba create -y -q -p "$prefix" -c conda-forge etcd jq \
      kubernetes-{server,node,client}="$conda_version" >&2 || return
    touch "$prefix/complete"
  fi
  echo "$prefix/bin"
}

from_source() {
  local bin program package
  bin=$cache/source-$(cksum <"$hack/controlplane/go.mod" | cut -d' ' -f1)
  local version minor
  version=$(awk '$1 == "k8s.io/kubernetes" { print $2 }' "$hack/controlplane/go.mod")
  minor=${version#v1.} && minor=${minor%%.*}
  local stamp="-X k8s.io/component-base/version.git"
  for program in etcd kube-apiserver kube-controller-manager kubectl ${1:+kube-scheduler kubelet}; do
    [[ ! -x $bin/$program ]] || continue
    say "building $program from source into $bin (once; all of them take about 10 minutes on two cores)"
    package=k8s.io/kubernetes/cmd/$program
    [[ $program != etcd ]] || package=go.etcd.io/etcd/server/v3
    CGO_ENABLED=0 go build -C "$hack/controlplane" -trimpath -o "$bin/$program" \
      -ldflags "-s -w ${stamp}Version=$version ${stamp}Major=1 ${stamp}Minor=$minor" "$package" >&2
  done
  echo "$bin"
}

apt_install() {
  { apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"; } >/dev/null
}

node_packages() {
  have containerd ctr runc busybox ip iptables && [[ -x /usr/lib/cni/bridge || -x /opt/cni/bin/bridge ]] && return
  have apt-get || return 0
  say "installing containerd, runc, the CNI plugins and busybox with apt-get"
  apt_install containerd runc containernetworking-plugins busybox-static iproute2 iptables procps || say "apt-get failed"
}

# One test makes an image from Debian's PostgreSQL. No database is created on this machine.
postgres_package() {
  compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || ! have apt-get && return
  say "installing PostgreSQL's programs with apt-get"
  {
    apt_install postgresql-common
    echo 'create_main_cluster = false' >>/etc/postgresql-common/createcluster.conf
    apt_install postgresql
  } || say "apt-get failed"
}

[[ -z ${1:-} ]] || node_packages
[[ -z ${1:-} || -z ${CLUSTER_POSTGRES:-} ]] || postgres_package
from=${CLUSTER_FROM:-}
if [[ $from == path ]] || { [[ -z $from ]] && have etcd kube-apiserver kube-controller-manager kubectl; }; then
  dirname "$(command -v kube-apiserver)"
elif [[ $from == conda ]]; then
  from_conda
elif [[ -n $from ]] || ! have micromamba || ! from_conda; then
  from_source "${1:-}"
fi
