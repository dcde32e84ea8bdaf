# shellcheck shell=bash
# Sourced by the other scripts. Each `need_` function installs what is missing, or stops with the command that would.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
AARCH64=aarch64-unknown-linux-gnu
# The path to aarch64's `cargo`, where that is not the usual one.
AARCH64_BIN=
export CARGO_TARGET_DIR=$ROOT/target
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin

has() { command -v "$1" >/dev/null; }
on_aarch64() { [ "$(uname -m)" = aarch64 ]; }

stop() {
  printf '%s\n' "$@" >&2
  exit 1
}

# Takes Debian's names.
install_packages() {
  has apt-get || stop "Install what Debian calls $*, then try again."
  local command="apt-get update -qq && apt-get install -qq -y --no-install-recommends $*" as_root=()
  if [ "$(id -u)" != 0 ]; then
    sudo -n true 2>/dev/null || stop "Missing: $*. Run this, then try again:" "  sudo sh -c '$command'"
    as_root=(sudo)
  fi
  echo "Installing $*" >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive sh -c "$command" >&2
}

# For `apt-get download`. Installing anything fetches them.
need_package_lists() { apt-cache show prometheus &>/dev/null || install_packages apt; }

# Whether this C compiler has a C library and the kernel's headers.
can_compile() { has "$1" && printf '#include <stdio.h>\n#include <linux/types.h>\n' | "$1" -E - &>/dev/null; }

need_rust() {
  has cargo || stop "Install Rust 1.94 or later from https://rustup.rs, then try again."
  can_compile cc || install_packages gcc libc6-dev
}

need_linters() {
  { cargo fmt --version && cargo clippy --version; } &>/dev/null || rustup component add rustfmt clippy ||
    stop "Install rustfmt and clippy for this Rust, then try again."
}

need_qemu() { has qemu-aarch64 || install_packages qemu-user; }

need_aarch64() {
  need_rust
  on_aarch64 || can_compile aarch64-linux-gnu-gcc || install_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross
  [ ! -d "$(rustc --print target-libdir --target $AARCH64)" ] || return 0

  # Where rustup is missing or cannot download, conda-forge has a whole toolchain with the target.
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/forewarn/rust-aarch64 version=1.94.0
  if [ ! -d "$prefix/lib/rustlib/$AARCH64" ]; then
    if has rustup && rustup target add $AARCH64; then return 0; fi
    has micromamba && micromamba create -qy -p "$prefix" -c conda-forge rust=$version rust-std-$AARCH64=$version >&2 ||
      stop "Rust's aarch64 target is missing. Run this, or install micromamba, then try again:" \
        "  rustup target add $AARCH64"
  fi
  AARCH64_BIN=$prefix/bin:
}

# cargo_aarch64 COMMAND ARGUMENT..., after need_aarch64
cargo_aarch64() { PATH=$AARCH64_BIN$PATH cargo "$1" --target $AARCH64 "${@:2}"; }

need_python() {
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || stop "Install Python 3.11 or later, then try again."
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
}

# pip_install ARGUMENT..., into .venv, after need_python
pip_install() {
  [ -x "$ROOT/.venv/bin/pip" ] || python3 -m venv "$ROOT/.venv"
  "$ROOT/.venv/bin/pip" install --quiet --no-compile "$@" >&2
}

need_browser() {
  has chromium || install_packages chromium fonts-dejavu-core
  need_python
  pip_install playwright
}

# Taken out of Debian's package, since installing that would start a Prometheus server.
need_promtool() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/forewarn/promtool
  PATH=$PATH:$folder
  ! has promtool || return 0
  need_package_lists
  mkdir -p "$folder"
  (cd "$folder" && apt-get download -qq prometheus &&
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x --strip-components=3 ./usr/bin/promtool && rm prometheus_*.deb)
}

need_mosquitto() {
  PATH=$PATH:/usr/sbin
  has mosquitto && has mosquitto_sub && has openssl || install_packages mosquitto mosquitto-clients openssl
}

# Leaves the virtual board's image in $BOARD_IMAGE, and an emulator for it on the path.
need_board() {
  local tool missing=()
  for tool in mmdebstrap fakeroot cpio openssl kmod mke2fs:e2fsprogs ssh:openssh-client; do
    PATH=$PATH:/usr/sbin has "${tool%:*}" || missing+=("${tool#*:}")
  done
  [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"

  local cache=${XDG_CACHE_HOME:-$HOME/.cache}/forewarn recipe=$ROOT/deploy/board/make-image
  BOARD_IMAGE=$cache/board-$(sha256sum <"$recipe" | cut -c -12)
  [ -f "$BOARD_IMAGE/disk" ] || fakeroot "$recipe" "$BOARD_IMAGE"
  PATH=$PATH:$cache/qemu
  if ! has qemu-system-aarch64; then
    need_package_lists
    "$ROOT/deploy/board/unpack-qemu" "$cache/qemu"
  fi
  export BOARD_IMAGE
}
