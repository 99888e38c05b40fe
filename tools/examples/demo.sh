#!/usr/bin/env bash
# An order system: two groups, timeouts, a poison message and a kill -9, and nothing lost.
# usage: demo.sh PATH-TO-SPOOL
set -euo pipefail
PATH=$(dirname "$(realpath "$1")"):$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export SPOOL_DIR=store LC_ALL=C

say() { printf '# %s\n' "$*"; }
# Through a pipe, so that it reads the same on a terminal and in a log.
show() {
  printf '$ %s\n' "$1"
  eval "$1" 2>&1 | cat
}
event() { printf '{"key":"%s","tag":"%s","body":"%s"%s}\n' "$1" "$2" "$3" "${4:-}"; }

for id in {1..100}; do
  event "$id" order '2 coffees'
  case $id in
    7) event 7 cancel 'not paid in time' ',"id":"unpaid/7","delay":"1s"' && continue ;;
    8) event 8 cancel 'not paid in time' ',"id":"unpaid/8","delay":"30m"' ;;
    77) event 77 pay 'NaN EUR' && continue ;;
  esac
  event "$id" pay '7.40 EUR'
  event "$id" logistics shipped
done >events

cat >bill <<'SH'
[ "$SPOOL_KEY $SPOOL_TAG $SPOOL_ATTEMPT" = '50 pay 1' ] && mkdir crashed 2>/dev/null &&
  kill -9 "$PPID" && exit
read -r body
[ "$body" != 'NaN EUR' ] || { echo "attempt $SPOOL_ATTEMPT: bad amount" >&2 && exit 1; }
echo "$SPOOL_KEY $SPOOL_TAG" >>ledger
SH

say "Send 100 orders as $(wc -l <events) events, keyed by order. Two are timeouts."
show 'spool produce orders events --format jsonl'
say 'Order 8 is paid, so cancel its timeout. Order 7 is not: its timeout comes.'
show 'spool delay cancel orders unpaid/8 --yes'
show 'spool read orders --tags cancel --follow --max 1'

spool group set billing --topic orders --tags 'order||pay||cancel' --max-retries 2 \
  --backoff 200ms 2>/dev/null
say "Billing takes each order's events in turn, and gets a kill -9 at order 50."
echo "$ spool consume orders --group billing --exec '. ./bill'"
status=0
{ spool consume orders --group billing --exec '. ./bill' 2>&1; } 2>/dev/null || status=$?
((status == 128 + 9))
echo "killed, with $(wc -l <ledger) events in the ledger"
say "Run it again. Order 77's payment is poison, and becomes a dead letter."
show "spool consume orders --group billing --exec '. ./bill' --wait 500ms"

say 'Shipping is a second group, with its own place in the same topic.'
show 'spool consume orders --group shipping --tags logistics --format jsonl >parcels'
spool lag --max 0 >/dev/null

keys_and_tags() { sed -E 's/.*"tag":"([a-z]+)","key":"([0-9]+)".*/\2 \1/'; }
spool dlq list --group billing --format jsonl | keys_and_tags >dead
grep -v unpaid/8 events | cut -d'"' -f4,8 | tr '"' ' ' | sort >sent
keys_and_tags <parcels | sort - ledger dead | cmp - sent
say "$(wc -l <events) = $(wc -l <ledger) billed + $(wc -l <parcels) shipped +" \
  "$(wc -l <dead) dead + 1 cancelled: none lost, none twice."
