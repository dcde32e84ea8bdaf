# shellcheck shell=sh
# install.sh WAIT [--rollback] [--dry-run] [--replace-config], as root, beside the files that upload.rs lists.
#
# A release is one folder with its binary, bundle and configuration, and the unit file names it. A new release is first
# tried through a unit in /run, which outranks the installed one and is gone after a power cut. Only when it has proved
# itself is the installed unit replaced, by one rename.
set -eu
umask 022
exec </dev/null 2>&1
PATH=$PATH:/usr/sbin:/sbin

# Tests set a root of their own.
ROOT=${FOREWARN_ROOT:-}
BASE=$ROOT/opt/forewarn
RELEASES=$BASE/releases
UNIT=$ROOT/usr/local/lib/systemd/system/forewarn.service
TRIAL=$ROOT/run/systemd/system/forewarn.service
UPLOAD=$(dirname "$0")

wait=$1 rollback='' dry_run='' replace_config=''
for option; do
  case $option in
    --rollback) rollback=yes ;;
    --dry-run) dry_run=yes ;;
    --replace-config) replace_config=yes ;;
  esac
done

# The work goes on when the connection is cut, so no output may fail it.
trap '' HUP PIPE INT TERM
say() { printf '%s\n' "$*" || :; }
quote() { [ -z "$1" ] || printf '%s\n' "$1" | sed 's/^/    /' || :; }
fail() { say "@fail $*" && exit 1; }
# Runs a command whose output matters only if it fails.
quietly() { output=$("$@" 2>&1) || { quote "$output" && false; }; }

link() { mkdir -p "$(dirname "$2")" && ln -sfn "$1" "$2"; }

# write_unit RELEASE FILE
write_unit() {
  mkdir -p "$(dirname "$2")"
  sed "s|/opt/forewarn/current|$RELEASES/$1|g" "$RELEASES/$1/forewarn.service" >"$2.part"
  sync
  mv -f "$2.part" "$2"
}

# status RELEASE OPTION...
status() {
  binary=$RELEASES/$1/forewarn && shift
  "$binary" status --socket "$ROOT/run/forewarn/events.sock" "$@"
}

find_releases() {
  installed=$(sed -n 's|^WorkingDirectory=.*/releases/||p' "$UNIT" 2>/dev/null || :)
  linked=$(readlink "$BASE/current" | sed 's|.*/||')
  installed=${installed:-$linked}
  previous=$(cat "$RELEASES/$installed/previous" 2>/dev/null || :)
}

# Makes the board agree with the installed unit, whatever the last run got to.
settle() {
  find_releases
  if [ -e "$TRIAL" ]; then
    [ -e "$UNIT" ] || systemctl stop forewarn || :
    if cmp -s "$TRIAL" "$UNIT"; then abandoned=''; else abandoned=yes; fi
    rm "$TRIAL"
    systemctl daemon-reload
    if [ "$abandoned" ] && [ -e "$UNIT" ]; then
      say "Restoring release $installed"
      quietly systemctl restart forewarn || say "It has not started yet; systemd keeps trying"
      quote "$(status "$installed" --wait "$wait" 2>&1)"
    fi
  fi
  if [ -e "$UNIT" ]; then
    link "releases/$installed" "$BASE/current"
    link "$BASE/current/etc" "$ROOT/etc/forewarn"
    link "$BASE/current/forewarn" "$ROOT/usr/local/bin/forewarn"
    link "$BASE/current/completions/bash" "$ROOT/usr/local/share/bash-completion/completions/forewarn"
    link "$BASE/current/completions/zsh" "$ROOT/usr/local/share/zsh/site-functions/_forewarn"
    link "$BASE/current/completions/fish" "$ROOT/usr/local/share/fish/vendor_completions.d/forewarn.fish"
    [ -L "$ROOT/etc/systemd/system/multi-user.target.wants/forewarn.service" ] || quietly systemctl enable forewarn
    sync
  fi
  for folder in "$RELEASES"/*; do
    case ${folder##*/} in "$installed" | "$previous") ;; *) rm -rf "$folder" ;; esac
  done
}

finish() {
  result=$?
  trap '' INT TERM
  [ -z "$stage" ] || rm -rf "$stage"
  [ "$dry_run" ] || settle
  exit $result
}

verify() { (cd "$1" && sha256sum -c SHA256SUMS >/dev/null 2>&1); }

# replace FROM NAME: in the new release's etc.
replace() {
  rm -rf "${etc:?}/$2"
  mkdir -p "$(dirname "$etc/$2")"
  cp -R "$1" "$etc/$2"
}

# .deployed.toml is the configuration as it was deployed, by which edits on the board are known.
merge_configuration() {
  ours=$UPLOAD/forewarn.toml theirs=$etc/forewarn.toml deployed=$etc/.deployed.toml
  if [ ! -e "$ours" ]; then
    say "Configuration: $origin"
  elif [ "$replace_config" ] || cmp -s "$theirs" "$deployed" || cmp -s "$theirs" "$ours"; then
    say "Configuration: yours"
    replace "$ours" forewarn.toml
    replace "$ours" .deployed.toml
  elif cmp -s "$ours" "$deployed"; then
    say "Configuration: the board's, which has been edited; --replace-config overrides it"
  else
    fail "/etc/forewarn/forewarn.toml has been edited on the board, and yours has changed too; leave out --config to" \
      "keep the board's, or add --replace-config"
  fi
}

# Top-level keys come before any table's, so the first `bundle` is the one.
replace_bundle() {
  name=$(sed -n "s/^[^#=]*bundle[\"']*[[:space:]]*=[[:space:]]*[\"']\([^\"']*\).*/\1/p" "$etc/forewarn.toml" | sed 1q)
  # An absolute path would lead the trial to the old release's bundle, even one through /etc/forewarn.
  case /$name/ in
    //* | */../* | */./ | */.//) fail "--bundle cannot replace \"$name\", which is not a relative path to a subfolder;" \
      "set bundle = \"bundle\" in the configuration" ;;
  esac
  replace "$UPLOAD/bundle" "${name%/}"
}

# Leaves a whole, checked release in $new.
assemble() {
  stage=$BASE/incoming
  [ -z "$dry_run" ] || stage=$(mktemp -d "$ROOT/var/tmp/forewarn.XXXXXX")
  new=$stage/forewarn etc=$stage/forewarn/etc
  rm -rf "${stage:?}/forewarn"
  mkdir -p "$stage"
  chmod 700 "$stage"
  quietly tar -xzof "$UPLOAD/package.tar.gz" -C "$stage" ||
    fail "the package cannot be unpacked; check that it is whole, and the space in $(dirname "$stage")"
  verify "$new" || fail "the package is damaged, or is not forewarn's; make it with deploy/package"

  if [ "$installed" ]; then
    origin="the board's"
    cp -RP "$RELEASES/$installed/etc" "$etc"
  else
    origin="the package's"
    cp -R "$new/defaults" "$etc"
    cp "$etc/forewarn.toml" "$etc/.deployed.toml"
  fi
  merge_configuration
  while IFS= read -r name; do
    say "Copying $name"
    replace "$UPLOAD/named/$name" "$name"
  done <"$UPLOAD/names"
  if [ -d "$UPLOAD/bundle" ]; then
    say "Bundle: yours"
    replace_bundle
  elif [ ! -e "$UPLOAD/forewarn.toml" ]; then
    say "Bundle: $origin"
  fi
  quietly "$new/forewarn" check --config "$etc/forewarn.toml" ||
    fail "the new release fails \`forewarn check\`, so nothing has changed"
}

prepare_system() {
  id forewarn >/dev/null 2>&1 ||
    quietly useradd --system --user-group --no-create-home --home-dir /var/lib/forewarn --shell /bin/false forewarn ||
    fail "useradd failed; add a system user and a group named forewarn by hand"
  mkdir -p "$ROOT/var/lib/forewarn"
  chown forewarn:forewarn "$ROOT/var/lib/forewarn"
  # The unit's DeviceAllow takes effect only if this module is loaded before the service starts.
  if modprobe videodev 2>/dev/null; then
    mkdir -p "$ROOT/etc/modules-load.d"
    echo videodev >"$ROOT/etc/modules-load.d/forewarn.conf"
  fi
}

# Leaves the new release's number in $target. One that changes nothing must not push out the previous release.
add_release() {
  target=$((${installed:-0} > ${previous:-0} ? ${installed:-0} + 1 : ${previous:-0} + 1))
  if cmp -s "$new/SHA256SUMS" "$RELEASES/$installed/SHA256SUMS" && verify "$RELEASES/$installed" &&
    diff -r "$etc" "$RELEASES/$installed/etc" >/dev/null 2>&1; then
    target=$installed
  else
    mkdir -p "$RELEASES"
    mv "$new" "$RELEASES/$target"
  fi
  chown -Rh root:forewarn "$RELEASES/$target/etc"
  chmod -R u=rwX,g=rX,o= "$RELEASES/$target/etc"
}

# Whether the release on trial works. If not, $problem says how.
prove() {
  problem="is overridden by a unit in /etc/systemd/system that sets ExecStart"
  systemctl show --property=ExecStart forewarn | grep -qF "$RELEASES/$target/" || return 1
  problem="did not start"
  systemctl restart forewarn 2>/dev/null || return 1
  problem="did not answer"
  cameras=$(status "$target" --wait "$wait" --list all) || return 1

  # If none of the cameras that worked is still there by name, all must work.
  set --
  while IFS= read -r camera; do
    if [ "$camera" ] && printf '%s\n' "$cameras" | grep -qFx -e "$camera"; then set -- "$@" "--camera=$camera"; fi
  done <<END
$worked
END
  if report=$(status "$target" --wait "$wait" "$@" 2>&1); then
    quote "$report"
  else
    quote "$report"
    problem="gave no fresh verdicts from a camera that worked before"
    [ -z "$worked" ] || return 1
    problem="did not keep running"
    status "$target" --wait 1 --list all >/dev/null 2>&1 || return 1
    say "No camera worked before, so that is no obstacle. The service waits for its cameras."
  fi
}

switch_over() {
  worked=''
  if [ "$installed" ] && systemctl --quiet is-active forewarn; then
    worked=$(status "$installed" --wait "$wait" --list working 2>/dev/null || :)
  fi
  say "Trying release $target"
  since=$(date '+%Y-%m-%d %H:%M:%S')
  write_unit "$target" "$TRIAL"
  systemctl daemon-reload
  if ! prove; then
    say "The journal says:"
    quote "$(journalctl --unit forewarn --since "$since" --lines=15 --output cat --no-pager 2>&1)"
    outcome="nothing is installed"
    [ -z "$installed" ] || outcome="release $installed is back, with its bundle and configuration"
    fail "release $target $problem, so $outcome"
  fi
  [ "$target" = "$installed" ] || echo "$installed" >"$RELEASES/$target/previous"
  write_unit "$target" "$UNIT"
  say "Release $target is installed: $("$RELEASES/$target/forewarn" --version)"
}

exec 9>"$ROOT/run/forewarn-deploy.lock"
flock -n 9 || fail "another deploy is running there; try again when it has ended"
for path in "$ROOT/etc/forewarn" "$BASE/current"; do
  [ -L "$path" ] || [ ! -e "$path" ] || fail "$path is in the way of a link; move it, and pass its files with --config"
done
stage=''
if [ "$dry_run" ]; then find_releases; else settle; fi
# An upgrade would delete the release that /etc/forewarn led to, with any edits made there. A rollback returns to it.
[ "$rollback" ] || [ "${linked:-$installed}" = "$installed" ] ||
  fail "the last deploy installed release $installed but was cut short, so any edits to /etc/forewarn since then are" \
    "in $RELEASES/$linked/etc, which an upgrade deletes; copy them to $RELEASES/$installed/etc and deploy again"
trap finish EXIT
trap 'exit 1' INT TERM

if [ "$rollback" ]; then
  [ "$previous" ] || fail "it has no previous release"
  verify "$RELEASES/$previous" || fail "its previous release, $previous, is damaged; deploy a package instead"
  target=$previous plan="return from release $installed to release $previous"
else
  assemble
  plan="install $("$new/forewarn" --version)${installed:+ in place of release $installed}"
fi
if [ "$dry_run" ]; then
  say "Dry run: this would $plan. Nothing has changed."
  exit
fi
prepare_system
[ "$rollback" ] || add_release
switch_over
