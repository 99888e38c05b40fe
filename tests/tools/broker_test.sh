#!/usr/bin/env bash
# Tests of delays, consume, group, dlq, lag and config.
# shellcheck disable=SC2016 # The commands for --exec expand their own variables.
# shellcheck source=tests/tools/common.sh
source "$2/tests/tools/common.sh"

consumed() { spool consume t --group "$@" | paste -sd,; }
counts() { spool lag --group "$1" --json | grep -o '"lag[^}]*'; }
dead() { spool dlq list --group "$1" --format lines | paste -sd,; }

test_durations_read_with_days_and_print_the_same_way() {
  spool config set --delay-levels 250ms,90s,2h,1h30m,30d,1d12h,0.5d
  has "$(spool config show)" '250ms,1m30s,2h,1h30m,30d,1d12h,12h'
  has "$(spool config show --json)" '{"delay_levels_ms":[250,90000,7200000,5400000,2592000000,'
  for text in 5 -1s 1d-1h d 1h1d inf 1x; do
    refused 2 'is not a duration' spool config set "--delay-levels=$text"
  done
  echo x | refused 2 'the levels are 1 to 7' spool produce t --delay-level 8
}

test_delayed_messages_wait_and_then_arrive() {
  same "$(echo far | spool produce t --at 2999-01-01T00:00:00Z --print-acks)" \
    '0 2999-01-01T00:00:00.000Z'
  echo level | spool produce t --delay-level 18
  echo month | spool produce t --delay 30d
  echo '{"body":"soon","delay":"50ms"}' | spool produce t --format jsonl --delay-level 18
  same "$(consumed g --follow --max 1)" soon
  same "$(bodies t)" soon
  same "$(spool delay list --format lines | paste -sd,)" 'level,month,far'
  same "$(spool delay list t --max 2 | wc -l)" 3
  has "$(spool stats --json)" '"timers":3'
  has "$(spool topic show t)" '3 timers'
  refused 2 'its 1 message and 3 timers? Pass --yes' spool topic delete t </dev/null
  spool delay list --format jsonl | spool --dir copy produce t --format jsonl
  has "$(spool --dir copy delay list --json)" '"due":"2999-01-01T00:00:00.000Z","body":"far"}]'
}

test_an_id_is_stored_once() {
  printf '{"body":"%s","id":"%s"}\n' 1 a 2 b 3 a >input
  same "$(spool produce t input --format jsonl --print-acks | paste -sd,)" '0 0,1 0,0 0 duplicate'
  echo bad >>input
  refused 2 '0 messages stored and 3 duplicates left out' spool produce t input --format jsonl
  same "$(bodies t)" '1,2'
}

test_timers_are_listed_and_cancelled_across_pages() {
  seq 2500 | sed 's/.*/{"body":"&","id":"i&"}/' | spool produce t --format jsonl --delay 1h
  spool delay list t --format lines | cmp - <(seq 2500)
  same "$(spool delay list | wc -l)" 2501
  refused 2 'or --all' spool delay cancel t --yes
  refused 2 'Cancel 2 delayed messages' spool delay cancel t i1 i2400 absent </dev/null
  refused 0 'cancelled 2 delayed' spool delay cancel t i1 i2400 absent --yes
  refused 0 'cancelled 2498 delayed' spool delay cancel t --all --yes
  same "$(spool delay list --json)" '[]'
}

test_each_group_gets_every_message_once() {
  seq 20000 | spool produce t
  refused 0 'created group "a"' spool consume t --group a --max 3
  same "$(paste -sd, out)" '1,2,3'
  spool consume t --group a 2>err | cmp - <(seq 4 20000)
  same "$(consumed a)$(<err)" ''
  spool consume t --group a --broadcast x | cmp - <(seq 20000)
  same "$(counts a@x)" '"lag":0,"retrying":0,"dead":0'
  same "$(consumed late --from latest)" ''
  refused 0 'only for a new group' spool consume t --group late --from earliest
  refused 2 'no topic "u"' spool consume u --group b
}

test_one_key_is_drained_in_order() {
  seq 3000 | spool produce t --key k
  spool consume t --group g | cmp - <(seq 3000)
  spool consume t --group q --ordered queue --exclusive | cmp - <(seq 3000)
  same "$(consumed w --workers 4 --max 20 --exec 'cat; echo')" "$(seq -s, 20)"
}

test_the_filter_belongs_to_the_group() {
  printf '{"body":"%s","tag":"%s","properties":{"n":"%s"}}\n' 1 a 1 2 b 2 3 a 3 4 a 4 5 b 5 |
    spool produce t --format jsonl
  same "$(consumed g --tags a --where 'n > 1' --max 1)" 3
  refused 2 'spool group set' spool consume t --group g --tags b
  same "$(consumed g --max 1)" 4
  echo 6 | spool produce t --tag c
  spool group set g --tags c --where ''
  spool consume t --group g --format jsonl >printed
  has "$(<printed)" '"attempt":1,"tag":"c","body":"6"}'
  spool produce copy printed --format jsonl
}

test_a_closed_pipe_releases_what_was_not_written() {
  seq 100000 | spool produce t
  same "$(spool consume t --group g --max-retries 0 | head -1)" 1
  spool consume t --group g --format jsonl >rest
  has "$(tail -1 rest)" '"body":"100000"'
  same "$(grep -vc '"attempt":1,' rest)" 0
  refused 1 'No space left' bash -c 'spool consume t --group full >/dev/full'
  same "$(counts full)" '"lag":100000,"retrying":0,"dead":0'
  spool consume t --group piped --max-retries 0 --exec yes | head -1 >/dev/null
  same "$(counts piped)" '"lag":100000,"retrying":0,"dead":0'
}

test_a_signal_ends_a_blocked_consumer_with_nothing_lost_or_repeated() {
  seq 100000 | spool produce t
  mkfifo printed
  spool consume t --group g >printed &
  exec 3<printed
  read -r first <&3
  kill -TERM $!
  wait $!
  { echo "$first" && cat <&3 && spool consume t --group g; } | cmp - <(seq 100000)
}

test_a_command_that_fails_in_a_shutdown_is_not_counted() {
  echo x | spool produce t
  spool consume t --group g --max-retries 0 --follow --exec 'kill -TERM $PPID $$'
  same "$(consumed g --exec 'echo $SPOOL_ATTEMPT')" 1
}

test_exec_gets_the_message_as_data() {
  echo '{"body":"$(touch x)","tag":"a;b","key":"`touch x`","id":"*","properties":{"p":"1"}}' |
    spool produce t --format jsonl --queue 2
  SPOOL_TAG=stale spool consume t --group g --exec 'cat >body; env >variables'
  same "$(<body)" '$(touch x)'
  same "$(grep ^SPOOL_ variables | grep -v TIMESTAMP | sort | cut -c7- | paste -sd' ')" \
    'ATTEMPT=1 COUNT=1 GROUP=g ID=* KEY=`touch x` LOOKUP_KEYS=[] OFFSET=0 PROPERTIES={"p":"1"} QUEUE=2 TAG=a;b TOPIC=t'
  [[ ! -e x ]] || fail 'a message was run'
}

test_exec_has_default_signals_and_need_not_read() {
  head -c 3000000 /dev/zero | spool produce t --format raw
  spool consume t --group g --exec true
  same "$(counts g)" '"lag":0,"retrying":0,"dead":0'
  for signal in PIPE:13 TERM:15; do
    spool consume t --group "$signal" --max-retries 0 --exec "kill -${signal%:*} \$\$"
    has "$(spool dlq list --group "$signal")" "killed by signal ${signal#*:}"
  done
}

test_exec_takes_batches_as_json_lines() {
  seq 5 | spool produce t
  same "$(consumed g --batch 2 --exec 'tee -a all | wc -l')" '2,2,1'
  spool produce copy all --format jsonl
  same "$(bodies copy)" '1,2,3,4,5'
  spool consume t --group failing --batch 5 --max-retries 0 --exec false
  same "$(dead failing)" '1,2,3,4,5'
  refused 2 'requires --exec' spool consume t --group g --batch 2
}

test_workers_run_at_once() {
  seq 2 | spool produce t
  mkfifo meeting
  same "$(consumed g --workers 2 --exec '[ "$(cat)" = 1 ] && cat meeting || echo met >meeting')" met
}

test_a_running_command_keeps_its_lease() {
  echo x | spool produce t
  spool --dir other topic create empty
  spool consume t --group g --lease 600ms --max-retries 0 \
    --exec 'spool --dir other consume empty --group idle --wait 900ms'
  same "$(counts g)" '"lag":0,"retrying":0,"dead":0'
}

test_a_failure_is_retried_and_then_a_dead_letter() {
  printf 'good\nbad\n' | spool produce t
  local handler='grep -q good || { seq 2000; printf "no \377 %s\n" $SPOOL_ATTEMPT; exit 7; } >&2'
  refused 0 '3 attempts failed' spool consume t --group g --max-retries 2 --backoff 1ms,5ms \
    --follow --max 4 --exec "$handler"
  same "$(grep -ac '^no ' err)" 3
  spool dlq list --group g --format jsonl >letters
  has "$(<letters)" '"attempts":3,"error":"exit status 7: '
  has "$(<letters)" '2000\nno \ufffd 3","body":"bad"}'
  same "$(spool dlq list --group g --json)" "[$(<letters)]"
  spool produce copy letters --format jsonl
  same "$(spool topic list | grep -c %)" 0
  same "$(spool topic list --all | grep -c %)" 2
}

test_a_pending_retry_does_not_keep_consume_waiting() {
  echo x | spool produce t
  refused 0 '1 to retry' spool consume t --group g --backoff 1h --exec false
  same "$(spool delay list --json)" '[]'
  refused 0 'dropping 1 pending retry' spool group reset g --to latest --yes
  same "$(counts g)" '"lag":0,"retrying":0,"dead":0'
}

test_dead_letters_are_resent_and_purged() {
  seq 100 | spool produce t
  spool consume t --group g --batch 100 --max-retries 0 --exec 'printf "\033[31m" >&2; false'
  same "$(dead g)" "$(seq -s, 100)"
  has "$(spool dlq list --group g --max 1)" 'exit status 1: \x1b[31m'
  refused 0 'resent 2 dead letters' spool dlq resend --group g 0 2
  same "$(consumed g)" '1,3'
  refused 2 'no dead letter 0' spool dlq purge --group g 0 --yes
  refused 2 'Purge 98 dead letters' spool dlq purge --group g </dev/null
  refused 0 'purged 1 dead letter' spool dlq purge --group g 1 --yes
  refused 0 'purged 97 dead letters' spool dlq purge --group g --yes
  same "$(spool dlq list --group g --json)" '[]'
  refused 2 'no group "h"' spool dlq list --group h
}

test_a_message_that_kills_the_consumer_ends_as_a_dead_letter_alone() {
  printf '%s\n' 1 2 killer 4 5 | spool produce t
  local kills=0 handler='read -r body; [ $body = killer ] && kill -9 $PPID || echo $body >>handled'
  until spool consume t --group g --max-retries 2 --backoff 0s --exec "$handler"; do
    ((++kills < 10)) || fail 'it never gives up'
  done
  ((kills >= 3)) || fail "only $kills kills"
  same "$(dead g)" killer
  same "$(sort handled | paste -sd,)" '1,2,4,5'
  same "$(counts g)" '"lag":0,"retrying":0,"dead":1'
}

test_groups_are_set_paused_reset_and_deleted() {
  seq 5 | spool produce t
  echo other | spool produce u
  refused 2 'no group "g"' spool group set g --lease 5s
  spool group set --topic t --topic u g --max-retries unlimited --backoff 1s,5s --lease 90s --exclusive
  same "$(spool group list --json)" \
    '[{"name":"g","lag":6,"retrying":0,"dead":0,"topics":["t","u"],"tags":"*","where":"","ordered":"key","exclusive":true,"max_retries":null,"backoff_ms":[1000,5000],"lease_ms":90000,"max_parked":10000,"paused":false}]'
  refused 2 'off "u", where it has 1 unfinished message' spool group set g --topic t </dev/null
  spool group set g --topic t --shared --yes
  has "$(spool group show g --json)" '"exclusive":false'
  has "$(spool group show g)" '1m30s'
  spool group pause g
  refused 0 'is paused' spool consume t --group g
  same "$(<out)" ''
  spool group resume g
  same "$(consumed g --max 2)" '1,2'
  refused 2 'skipping 3 messages, repeating 0' spool group reset g --to latest </dev/null
  refused 0 'skipping 0 messages, repeating 2' spool group reset g --to 2000-01-01T00:00:00Z --yes
  same "$(consumed g --max 1)" 1
  refused 2 '4 unfinished messages' spool group delete g </dev/null
  spool group delete g --yes
  same "$(spool group list --json)" '[]'
}

test_mistakes_that_would_lose_messages_unseen_are_named() {
  seq 2 | spool produce t
  refused 2 '--exec is empty' spool consume t --group g --exec ' '
  refused 2 'needs --format raw' spool produce t /dev/null --id a
  echo late | spool produce t --format raw --id a --delay 5min
  echo late | refused 0 '1 duplicate left out' spool produce t --format raw --id a --delay 1h
  refused 0 'has 2 to retry' spool consume t --group g --exec false --backoff 1h
  refused 1 '2 messages behind' spool lag --max 0
  spool topic delete t --yes
  refused 2 'no topic "t"' spool consume t --group g
}

test_lag_fails_above_its_limit() {
  seq 5 | spool produce t
  spool lag --max 0
  consumed g --max 2
  spool lag --max 3
  refused 1 'group "g" is 3 messages behind' spool lag --max 2 --json
  same "$(<out)" '[{"name":"g","lag":3,"retrying":0,"dead":0}]'
}

"$3"
