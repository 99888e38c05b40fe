#!/usr/bin/env bash
# Stores messages, kills the writer in mid-flight, and checks that nothing acknowledged was lost.
# usage: demo.sh PATH-TO-SPOOL [MESSAGES]
set -euo pipefail
spool=$(realpath "$1")
count=${2:-1000000}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export SPOOL_DIR=store

spool() { "$spool" "$@"; }
say() { printf '\n# %s\n' "$*"; }
show() {
  printf '$ %s\n' "$1"
  eval "$1"
}

say "Store $count messages, each flushed before it is acknowledged, and read them back."
seq -f 'reading %.0f' "$count" >input
TIMEFORMAT='%R seconds'
show 'time spool produce sensors input --tag temp'
show 'spool read sensors | cmp - input && echo identical'

say "Filter by tag."
show 'echo "fan stopped" | spool produce sensors --tag alarm --key fan-7'
show 'spool read sensors --tags alarm --format jsonl'

say "Kill a writer with kill -9 while it is busy."
mkfifo acks
"$spool" produce numbers --print-acks < <(seq 1000000000) >acks &
writer=$!
disown
acknowledged=$({ dd bs=64K count=16 iflag=fullblock status=none && kill -9 "$writer" && cat; } <acks | wc -l)
stored=$(spool read numbers | wc -l)
spool read numbers | cmp - <(seq "$stored")
((stored >= acknowledged))
echo "$acknowledged were acknowledged; the first $stored are stored, in order, none twice"

say "Everything but log/ is derived, and comes back by itself."
show 'rm -r store/index store/checkpoint'
show 'spool stats'
