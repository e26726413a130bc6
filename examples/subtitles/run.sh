#!/bin/sh
# Subtitle a talk in German. Usage: run.sh [FOLDER]
set -eu
here=$(dirname "$0") out=${1:-.}
mkdir -p "$out"

regard translate "$here/talk.srt" --from en --to de -o "$out/talk.de.srt" --report "$out/talk.report.jsonl"

cat "$out/talk.de.srt"
