# shellcheck shell=bash
# Minimal Debian systems in a folder, so that no package of this machine hides a missing one.

# make_root FOLDER: this machine's release, from its own mirror, trusting the certificates that it trusts.
make_root() {
  local release mirror file
  install_missing debootstrap
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  [[ -n $(apt-get indextargets) ]] || apt-get -qq update
  # shellcheck disable=SC2016 # apt's own placeholder
  mirror=$(apt-get indextargets --format '$(REPO_URI)' "Codename: $release" 'Origin: Debian' | sed -n 1p)
  debootstrap --variant=minbase --include=ca-certificates "$release" "$1" ${mirror:+"$mirror"} >"$1.log" ||
    { cat "$1.log" && return 1; }
  for file in /etc/hosts /etc/resolv.conf /etc/pip.conf /usr/local/share/ca-certificates /etc/apt/apt.conf.d/*prox*; do
    if [[ -e $file ]]; then cp -RL --parents "$file" "$1"; fi
  done
  echo 'force-unsafe-io' >"$1/etc/dpkg/dpkg.cfg.d/no-sync"
  in_root "$1" -- update-ca-certificates >/dev/null
}

# in_root FOLDER [SHARED_FOLDER...] -- COMMAND...: it sees the shared folders at their own paths, starts in the
# first, and keeps only the variables that downloads need.
in_root() {
  local kept=() name
  for name in $(compgen -e); do
    case $name in
      HF_* | PIP_CERT | PIP_INDEX_URL | *_proxy | *_PROXY | STRIDEWISE_WERROR) kept+=("$name=${!name}") ;;
    esac
  done
  # shellcheck disable=SC2016 # for the inner shell
  env -i "${kept[@]}" HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive \
    unshare --mount bash -ec '
      system=$0 start=/
      [[ $1 == -- ]] || start=$1
      mount --bind "$system" "$system"
      for folder in /proc /sys /dev; do mount --rbind $folder "$system$folder"; done
      for (( ; ; )); do
        folder=$1 && shift
        [[ $folder != -- ]] || break
        mkdir -p "$system$folder" && mount --bind "$folder" "$system$folder"
      done
      exec chroot "$system" env --chdir="$start" "$@"' "$@"
}
