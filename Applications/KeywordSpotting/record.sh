#!/usr/bin/env bash
# record.sh FOLDER: has espeak-ng say four keywords, and other words or nothing 20 times as often as each of them.
# It writes FOLDER/{train,valid,test}/CLASS/*.wav. No voice is in two of those sets.
set -euo pipefail
folder=${1:?usage: record.sh FOLDER}

keywords=(yes no stop go)
others=(zero one two three four five six seven eight nine bed bird cat dog happy house tree wow left right
  up down on off follow learn water music light door phone green table morning window coffee open close)
accents=(en-us en en-gb-x-rp en-gb-scotland en-029)
train=(m1 m2 m3 m4 m5 f1 f2 f3 klatt klatt2 croak Alex Alicia Andrea Andy Denis Gene Hugo Jacky Lee Mario Michael adam
  anika antonio aunty benjamin boris david edward grandma gustave iven john marcelo max miguel norbert pablo paul)
valid=(m6 f4 Diogo Mike belinda caleb pedro rob)
test=(m7 m8 f5 Annie Henrique Marco Nguyen ed grandpa linda michel quincy shelby steph travis victor)

# say PATH VOICE WORD: the accent, the pace, the pitch and the pause before the word vary from one call to the next.
state=1
say() {
  state=$(((state * 1103515245 + 12345) % 2147483648))
  local draw=$((state >> 8)) pauses='_:_:_:_:_:'
  espeak-ng -z -w "$1" -v "${accents[draw % 5]}+$2" -s $((150 + draw / 5 % 50)) -p $((30 + draw / 250 % 40)) \
    "[[${pauses:draw / 10000 % 3 * 2}]] $3"
}

# record SET VOICE...
record() {
  local set=$folder/$1 voice word
  for word in "${keywords[@]}" other; do mkdir -p "$set/$word"; done
  for voice in "${@:2}"; do
    # espeak-ng would use its default voice instead.
    [[ $known == *"!v/$voice "* ]] || { echo "espeak-ng has no voice '$voice'" >&2 && exit 1; }
    for word in "${keywords[@]}"; do
      say "$set/$word/$voice-1.wav" "$voice" "$word"
      say "$set/$word/$voice-2.wav" "$voice" "$word"
    done
    for word in "${others[@]}"; do say "$set/other/$voice-$word.wav" "$voice" "$word"; done
    say "$set/other/$voice-silence-1.wav" "$voice" '[[_:]]'
    say "$set/other/$voice-silence-2.wav" "$voice" '[[_:]]'
  done
}

known=$(espeak-ng --voices=variant)
record train "${train[@]}"
record valid "${valid[@]}"
record test "${test[@]}"
