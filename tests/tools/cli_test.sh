#!/usr/bin/env bash
# Tests of produce, read, topic, stats and bench, and of the examples.
# shellcheck source=tests/tools/common.sh
source "$2/tests/tools/common.sh"
source_dir=$2

test_lines_come_back_in_order_on_every_back_end_and_after_a_rebuild() {
  seq -f 'line %.0f' 30000 >input
  for options in '--io auto' '--io pwrite' '--buffered' '--io pwrite --buffered'; do
    rm -rf spool-data
    # shellcheck disable=SC2086
    spool produce t input --segment-size 64KiB $options
    spool read t | cmp - input
    rm -r spool-data/index spool-data/checkpoint
    spool read t | cmp - input
  done
}

test_files_as_people_save_them_give_the_same_messages() {
  printf '\xef\xbb\xbfa\r\n\r\n\nb c\r\nd' | spool produce lines
  same "$(bodies lines)" 'a,b c,d'
  printf '\xef\xbb\xbf{"body":"a"}\r\n \r\n\n {"tag":null, "properties":{"p":null}, "attempt":3, "queue":1.0, "body":"b"}' | spool produce json --format jsonl
  same "$(bodies json --where 'p IS NULL')" 'a,b'
}

test_other_encodings_and_line_ends_are_named() {
  printf '\xff\xfea\0\n\0' | refused 2 'UTF-16' spool produce t
  for text in 'a\0b\0\r\0\n\0' '\0a\0b\0\n' '\n\0a\0\n\0'; do
    printf %b "$text" | refused 2 'UTF-16' spool produce t
  done
  printf 'a\0\0b\n' | spool produce binary
  printf 'a\rb\r' | refused 2 'lone CR' spool produce t
  same "$(bodies t)" ''
}

test_raw_keeps_every_byte() {
  printf '\xef\xbb\xbf\0\r\n\xff\n\n' >input
  spool produce t input --format raw
  spool produce t input --format raw
  spool read t --format raw | cmp - <(cat input input)
}

test_jsonl_output_is_valid_input() {
  cat >input <<'JSON'
{"body":"é \"q\"\n\u0001","tag":"a","key":"k","id":"i","lookup_keys":["x","y"],"properties":{"p":"1","q":""},"queue":3}
{"body_base64":"/wA=","queue":1}
{"body":"","queue":1}
JSON
  spool produce t input --format jsonl --tag default
  same "$(untimed t)" '{"topic":"t","queue":3,"offset":0,"tag":"a","key":"k","id":"i","lookup_keys":["x","y"],"properties":{"p":"1","q":""},"body":"é \"q\"\n\u0001"}
{"topic":"t","queue":1,"offset":0,"tag":"default","body_base64":"/wA="}
{"topic":"t","queue":1,"offset":1,"tag":"default","body":""}'
  spool read t --format jsonl | spool --dir copy produce t --format jsonl
  same "$(untimed t --dir copy)" "$(untimed t)"
}

test_a_bad_line_stores_exactly_the_lines_before_it() {
  local number=0 line cause
  while IFS=$'\t' read -r line cause; do
    printf '{"body":"1"}\n\n{"body":"2"}\n%s\n{"body":"3"}\n' "$line" >input
    refused 2 "line 4: $cause" spool produce "t$((++number))" input --format jsonl
    has "$(<err)" '; 2 messages stored'
    same "$(bodies "t$number")" '1,2'
  done <<'CASES'
{"body":"x"	not JSON
["x"]	each line must be one JSON object
{"body":"x","colour":"red"}	unknown field "colour"
{"body":7}	"body" must be a string
{"tag":"a"}	a message needs either
{"body":"x","body_base64":"eA=="}	a message needs either
{"body":"x","body":"y"}	"body" is given twice
{"body_base64":"!"}	"body_base64" is not Base64
{"body":"x","queue":4}	topic "t9" has no queue 4
{"body":"x","queue":-1}	"queue" must be a whole number
{"body":"x","properties":{"n":1}}	"n" must be a string
{"body":"x","tag":"a|b"}	no filter could select the tag
{"body":"x","delay":90}	"delay" must be a string such as
{"body":"x","delay":"soon"}	the delay "soon" is not a duration
{"body":"x","delay":"99999d"}	a delay is from 0 to
{"body":"x","delay":"1s","due":"2999-01-01T00:00:00Z"}	a message has "delay" or "due"
CASES
  same "$number" 16
}

test_an_endless_line_is_refused_at_the_limit() {
  refused 2 'line 2: the line is longer than the limit of 4194304 bytes' \
    spool produce t <(echo first && cat /dev/zero)
  same "$(bodies t)" first
  refused 2 'the body limit of 4194304 bytes' spool produce t /dev/zero --format jsonl
  refused 2 'longer than the limit' spool produce t /dev/zero --format raw
}

test_the_body_limit_is_exact_and_can_be_raised() {
  printf '\xef\xbb\xbf12345\r\n123456\n' | refused 2 'line 2' spool produce small --max-body 5
  same "$(bodies small)" 12345
  head -c 5000000 /dev/zero >input
  spool produce large input --format raw --max-body 8MiB
  spool read large --format raw | cmp - input
}

test_acks_name_each_message_in_input_order() {
  same "$(seq 6 | spool produce t --print-acks | paste -sd,)" '0 0,1 0,2 0,3 0,0 1,1 1'
  same "$(echo 7 | spool produce t --print-acks)" '2 1'
  same "$(seq 2 | spool produce t --queue 3 --print-acks | paste -sd,)" '3 1,3 2'
  same "$(seq 50 | spool produce keyed --key k --print-acks | cut -d' ' -f1 | uniq | wc -l)" 1
}

test_a_slow_pipe_is_acknowledged_line_by_line_and_a_signal_tells_the_count() {
  mkfifo lines acks
  spool produce t --print-acks <lines >acks 2>said &
  exec 3>lines 4<acks
  echo one >&3
  read -r ack <&4
  same "$ack" '0 0'
  refused 1 'is in use' spool stats
  printf 'two\nhalf a li' >&3
  read -r ack <&4
  same "$ack" '1 0'
  kill -TERM $!
  refused 1 '' wait $!
  same "$(<said)" 'spool: interrupted; 2 messages stored'
  same "$(bodies t)" 'one,two'
}

test_ctrl_c_at_a_terminal_ends_produce_without_an_error() {
  mkfifo keys screen
  # A script's background jobs ignore SIGINT.
  on_terminal 'exec env --default-signal=INT spool produce t --print-acks' <keys >screen &
  exec 3>keys 4<screen
  echo one >&3
  while read -r line <&4 && [[ $line != '0 0'* ]]; do :; done
  printf '\003' >&3
  has "$(cat <&4)" 'interrupted; 1 message stored'
  wait $!
}

test_produce_explains_wrong_options_before_it_creates_the_topic() {
  refused 2 '"spool topic create --queues 8"' spool produce t /dev/null --queue 7
  has "$(<err)" 'spool topic set'
  refused 2 'takes one file, not 2' spool produce t a b
  refused 2 'no delay level 19; the levels are 1 to 18' spool produce t /dev/null --delay-level 19
  refused 2 'no delay level 0' spool produce t /dev/null --delay-level 0
  refused 2 'excludes' spool produce t /dev/null --delay 1s --at 2999-01-01T00:00:00Z
  refused 2 'with its zone' spool produce t /dev/null --at tomorrow
  same "$(spool topic list --json)" '[]'
}

test_a_closed_standard_output_is_an_error_and_harms_nothing() {
  seq 3 | spool produce t
  for command in 'read t' 'consume t --group g' 'produce u --print-acks'; do
    echo x | refused 1 'cannot write to standard output' bash -c "spool $command >&-"
  done
  same "$(spool consume t --group g | paste -sd,)" '1,2,3'
}

test_follow_prints_what_is_there_and_waits_for_a_signal() {
  seq 2 | spool produce t
  mkfifo printed
  spool read t --follow >printed &
  same "$(head -2 printed | paste -sd,)" '1,2'
  kill -TERM $!
  wait $!
  same "$(bodies t --follow --max 2)" '1,2'
}

test_a_closed_pipe_is_no_error_but_a_full_output_is() {
  seq 200000 | spool produce t
  same "$(spool read t 2>err | head -1)" 1
  spool read t 2>>err | head -1 >/dev/null
  same "$(<err)" ''
  refused 1 'No space left' bash -c 'spool read t >/dev/full'
}

test_read_selects_by_queue_start_tag_and_count() {
  seq 1 5 | spool produce t --tag a
  seq 6 9 | spool produce t --tag b
  same "$(bodies t --queue 1)" '2,6'
  same "$(bodies t --from 1)" '5,6,7,8,9'
  same "$(bodies t --from 2)" '9'
  same "$(bodies t --from latest)" ''
  same "$(bodies t --from 2000-01-01T00:00:00+02:00 --max 3)" '1,2,3'
  same "$(bodies t --from '2999-01-01 00:00:00Z')" ''
  same "$(bodies t --tags 'b || c')" '6,7,8,9'
  same "$(bodies t --max 0)" ''
  same "$(bodies t --where "TAGS = 'b'" --max 2)" '6,7'
  refused 2 'bad selector at column' spool read t --where 'a ='
  refused 2 'past the end' spool read t --from 4
  refused 2 'with its zone' spool read t --from 2027-01-01T00:00:00
  refused 2 'no queue 4' spool read t --queue 4
  refused 2 'column 3' spool read t --tags 'a | b'
  refused 2 'no topic "u"' spool read u
}

test_topics_are_created_grown_listed_and_deleted() {
  spool topic create 'é/../ x' --queues 2
  spool topic create 'é/../ x'
  refused 2 'exists, with 2 queues' spool topic create 'é/../ x' --queues 3
  seq 3 | spool produce t
  spool topic set t --queues 05
  refused 2 'cannot shrink' spool topic set t --queues 1
  refused 2 'from 1 to' spool topic create u --queues 0
  same "$(spool topic list --json)" \
    '[{"name":"t","queues":5,"messages":3,"timers":0},{"name":"\u00e9/../ x","queues":2,"messages":0,"timers":0}]'
  has "$(spool topic show t --json)" '{"queue":2,"first":0,"end":1},{"queue":3,"first":0,"end":0}'
  refused 2 'its 3 messages? Pass --yes' spool topic delete t </dev/null
  echo n | refused 1 '' on_terminal 'spool topic delete t'
  same "$(bodies t)" '1,2,3'
  has "$(echo y | on_terminal 'spool topic delete t')" 'deleted topic "t" and its 3 messages'
  spool topic delete 'é/../ x' --yes
  same "$(spool topic list --json)" '[]'
}

test_users_text_cannot_drive_the_terminal() {
  local name=$'a\e[31m\nb'
  printf 'x\e]0;title\a\xc2\x9b\xff\té\n' | spool produce "$name"
  has "$(spool topic list)" 'a\x1b[31m\nb'
  refused 2 'a\x1b[31m\nbc' spool read "${name}c"
  has "$(name=$name on_terminal "spool read \"\$name\"")" 'x\x1b]0;title\x07\x9b\xff'$'\té'
}

test_only_commands_that_add_something_create_a_store() {
  for command in 'read t' stats 'topic list' 'topic show t' 'topic delete t --yes' \
    'consume t --group g' 'group list' 'delay list' 'dlq list --group g' lag 'config show'; do
    # shellcheck disable=SC2086
    refused 2 'there is no store' spool $command
  done
  refused 2 'cannot read missing' spool produce t missing
  [[ ! -e spool-data ]] || fail 'a store was created'
  mkdir other && touch other/notes.txt
  refused 2 'notes.txt' spool --dir other produce t /dev/null
  same "$(ls other)" notes.txt
}

test_the_directory_comes_from_the_option_then_the_environment() {
  echo env | SPOOL_DIR=a spool produce t
  echo option | SPOOL_DIR=a spool produce t --dir b/deep
  same "$(spool --dir a read t),$(spool --dir b/deep read t)" 'env,option'
}

test_wrong_usage_exits_2_and_every_help_has_an_example() {
  refused 2 'unknown command or option "nonsense"' spool nonsense
  refused 2 'TOPIC is required' spool read
  refused 2 'not a whole number' spool read t --max -1
  refused 2 'not a size' spool --segment-size 3x stats
  refused 2 'multiple of 4096' spool --segment-size 20000 topic create t
  refused 2 'at least 1MiB' spool bench --bytes 4KiB
  for command in '' produce read consume topic group delay dlq lag config stats bench \
    topic\ {create,list,show,set,delete} group\ {list,show,set,reset,pause,resume,delete} \
    delay\ {list,cancel} dlq\ {list,resend,purge} config\ {show,set}; do
    # shellcheck disable=SC2086
    has "$(spool $command --help)" 'Example:'
  done
}

test_damage_exits_3_after_the_messages_before_it() {
  printf 'first\nsecond\nthird\n' | spool produce t --queue 0
  local segment=spool-data/log/00000000000000000000.seg
  printf X | dd of=$segment bs=1 conv=notrunc status=none \
    seek="$(grep -abo -m1 second $segment | cut -d: -f1)"
  refused 3 "$segment is damaged at offset" spool read t
  same "$(<out)" first
  same "$(bodies t --queue 0 --from 2)" third
}

test_stats_count_what_is_stored() {
  seq 10 | spool produce t --segment-size 1MiB
  has "$(spool stats --json --io pwrite)" '"topics":1,"queues":4,"messages":10,'
  has "$(spool stats --json --io pwrite)" '"segments":1,"segment_bytes":1048576,"io":"pwrite"'
}

test_bench_reports_every_row_and_leaves_nothing() {
  mkdir disk
  spool bench --dir disk/absent --bytes 1MiB --segment-size 1MiB --sizes 100,4KiB --json >report
  same "$(grep -o '"name":"[^"]*"' report | cut -d'"' -f4 | paste -sd,)" \
    'disk: large writes,disk: write and flush,100 B batched,4 KiB pipelined,128 B one at a time'
  same "$(ls -A disk)" ''
}

test_the_examples_run_and_the_readme_shows_one() {
  same "$(quickstart | paste -sd,)" '0 2 coffees,1 7.40 EUR'
  same "$(pipeline),$(pipeline)" '5000 clean readings,10000 clean readings'
  has "$(<"$source_dir/README.md")" "$(<"$source_dir/tools/examples/broker.cc")"
  rm -r spool-data
  same "$(broker),$(broker)" '42: 2 coffees,42: 2 coffees'
}

test_the_demo_loses_nothing() {
  "$source_dir/tools/examples/demo.sh" "$(command -v spool)" >story
  has "$(<story)" '299 = 199 billed + 98 shipped + 1 dead + 1 cancelled'
}

"$3"
