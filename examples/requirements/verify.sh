#!/bin/bash
# verify.sh FOLDER [OPTION...]: checks each log in the folder against the set for its kind, in one report.
set -eu
shopt -s nullglob nocaseglob
sets=$(dirname "$0") folder=${1:?Give a folder of logs.} arguments=()

check() {  # a set, and its logs
  if (($# > 1)); then arguments+=("$sets/$1.yaml" "${@:2}"); fi
}
check px4_flight "$folder"/*.ulg
check ardupilot_flight "$folder"/*.bin
check mavlink_telemetry "$folder"/*.tlog
check ros_robot "$folder"/*.bag
check ros_gnss "$folder"/*.db3
check ros_sensor "$folder"/*.mcap
check gpx_drive "$folder"/*.gpx

((${#arguments[@]})) || { echo "There are no logs in $folder." >&2; exit 2; }
exec tidegate verify "${arguments[@]}" "${@:2}"
