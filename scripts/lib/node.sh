# shellcheck shell=bash
# A node for a real kubelet, within namespaces and cgroups of its own. scripts/e2e sources it for --pods.

node_packages=(buildah busybox-static catatonit conntrack containerd containernetworking-plugins docker-registry iptables runc)

# on_a_node COMMAND...: runs it as the node's first process. Whatever it starts ends with it.
on_a_node() {
    ((EUID == 0)) || fail "--pods needs root"
    [[ -d /sys/fs/cgroup/memory ]] || fail "--pods needs cgroup v1, and this machine has v2: run the suite in kind instead"
    for program in kubelet kube-proxy; do
        need "$program" conda:kubernetes-node=1.34.3
    done
    need kube-scheduler conda:kubernetes-server
    need coredns conda:coredns
    need syft conda:syft
    need cosign conda:cosign
    need cargo "rustup:the stable toolchain"
    scripts/release/binary

    # Unpacked rather than installed, since an install would start their services. Only the node sees them.
    local unpacked=$PWD/target/e2e/debian
    if [[ $(cat "$unpacked.list" 2>/dev/null) != "${node_packages[*]}" ]]; then
        unpack_apt "${node_packages[@]}" || fail "cannot get the Debian packages ${node_packages[*]}"
        for folder in "$unpacked"/{bin,sbin,lib}; do
            [[ ! -d $folder ]] || cp -a "$folder" "$unpacked/usr/"
        done
        echo "${node_packages[*]}" >"$unpacked.list"
    fi

    node_state=$(mktemp -d) node_cgroups=()
    trap remove_node EXIT
    local controllers path own
    while IFS=: read -r _ controllers path; do
        own=/sys/fs/cgroup/${controllers#name=}${path%/}
        [[ -n $controllers && -d $own ]] || continue
        mkdir "$own/jobweir-e2e-$$"
        node_cgroups+=("$own/jobweir-e2e-$$")
        case $controllers in
        cpuset) for list in cpus mems; do cp "$own/cpuset.$list" "$own/jobweir-e2e-$$/"; done ;;
        # Otherwise the whole cluster weighs as much as one other process.
        cpu | cpu,*) echo 6144 >"$own/jobweir-e2e-$$/cpu.shares" ;;
        esac
    done </proc/self/cgroup

    (
        for cgroup in "${node_cgroups[@]}"; do
            echo "$BASHPID" >"$cgroup/cgroup.procs"
        done
        exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc \
            "$unpacked/usr/bin/catatonit" -- tests/e2e/enter-node "$node_state" "$unpacked" "$@"
    ) &
    node=$!
    wait "$node"
}

remove_node() {
    # The end of the namespace's first process ends all the others.
    [[ -z ${node:-} ]] || ! kill -KILL "$node" 2>/dev/null || wait "$node" || true
    for cgroup in "${node_cgroups[@]}"; do
        for _ in {1..100}; do
            find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null && break
            sleep 0.3
        done
    done
    rm -rf --one-file-system "$node_state"
}
