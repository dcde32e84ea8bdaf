# shellcheck shell=sh
# The command that ssh runs. It checks the board, takes the upload, and runs its install.sh as root.
# A line that starts with @ is for session.rs, and any other for the user.
set -eu
exec 2>&1
PATH=$PATH:/usr/sbin:/sbin
fail() { echo "@fail $*"; exit 1; }
# A login script may have left a line open.
echo

[ "$(uname -sm)" = "Linux aarch64" ] || fail "it runs $(uname -sm), and the package is for Linux aarch64"
[ -d "${FOREWARN_ROOT:-}/run/systemd/system" ] || fail "it does not run systemd; see docs/deployment.md to install by hand"
for tool in tar gzip sha256sum flock; do
  command -v $tool >/dev/null || fail "it lacks $tool; install that there"
done

if [ "$(id -u)" = 0 ]; then
  as_root() { "$@"; }
elif ! command -v sudo >/dev/null; then
  fail "it has no sudo; log in as root"
elif sudo -n true 2>/dev/null; then
  as_root() { sudo -n "$@"; }
else
  echo @password
  IFS= read -r password
  as_root() { printf '%s\n' "$password" | sudo -S -p '' "$@"; }
  as_root true || fail "sudo refused; check the password, and that this user may use sudo"
fi

upload=$(mktemp -d)
trap 'rm -rf "$upload"' EXIT
trap '' HUP PIPE
echo @upload
{ tar -xof - -C "$upload" && (cd "$upload" && sha256sum -c SHA256SUMS >/dev/null); } ||
  fail "the upload did not arrive whole, so nothing has changed; check the space in ${TMPDIR:-/tmp} and try again"
as_root sh "$upload/install.sh" "$@"
