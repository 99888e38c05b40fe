# shellcheck shell=bash
# What the test scripts share. Their usage: SCRIPT BIN-DIR SOURCE-DIR TEST
set -euo pipefail
shopt -s inherit_errexit
PATH=$1:$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset SPOOL_DIR

fail() {
  echo "line ${BASH_LINENO[1]}: $*" >&2
  exit 1
}
same() { [[ $1 == "$2" ]] || fail "got <$1>, wanted <$2>"; }
has() { [[ $1 == *"$2"* ]] || fail "<$1> lacks <$2>"; }

# refused STATUS TEXT COMMAND...
refused() {
  local status=0
  "${@:3}" >out 2>err || status=$?
  [[ $status == "$1" && $(<err) == *"$2"* ]] || fail "status $status, said <$(<err)>"
}

bodies() { spool read "$@" | paste -sd,; }
untimed() { spool read "$@" --format jsonl | sed -E 's/"timestamp":"[0-9T:.-]{23}Z",//'; }

# Runs a command line on a pseudo-terminal.
on_terminal() { script --quiet --return --command "$1" /dev/null; }
