# shellcheck shell=bash
# Completion for stridewise. Commands, options, keys and values all come from the program's own help.

# _stridewise_words PROGRAM [COMMAND]: what may follow.
_stridewise_words() {
  if (($# == 1)); then
    "$1" --help | sed -nE 's/^  ([a-z]+|--[a-z-]+) .*/\1/p'
    return
  fi
  printf '%s\n' --json --help --help-all
  "$1" help "$2" --help-all 2>/dev/null | awk '
    match($0, /^  [a-z_0-9]+=/) { print substr($0, 3, RLENGTH - 2) }
    /^ +-/ || /stridewise/ { for (rest = $0; match(rest, /--[a-z][a-z-]+/); rest = substr(rest, RSTART + RLENGTH))
                               print substr(rest, RSTART, RLENGTH) }
    /^(Usage:|      ) stridewise (history|job) / { gsub(/[][]/, ""); sub(/.*stridewise [a-z]+ /, "")
                                                   gsub(/\|/, "\n", $1); print $1 }'
}

# _stridewise_values PROGRAM KEY: its choices, if it has a list of them.
_stridewise_values() {
  if [[ $2 == model_name ]]; then
    "$1" help keys | sed -n 's/^Presets for model_name: //p' | tr -d ,
    return
  fi
  "$1" help keys | awk -v start="  $2=" 'index($0, start) == 1 {
    if ($0 ~ /=(True|False)$/) print "true false"
    else if (sub(/.*\((one of|a list of) /, "")) { gsub(/[,)]|empty/, ""); print } }'
}

_stridewise() {
  # Bash cuts COMP_WORDS at each `=`, so the words are taken from the line.
  local line=${COMP_LINE:0:COMP_POINT} program=${1/#\~/$HOME} words word typed
  read -ra words <<<"$line"
  typed=${line##*[[:space:]]}
  COMPREPLY=()

  local choices=() key=${typed%%=*}
  if [[ $line == *' -- '* ]]; then
    return
  elif ((${#words[@]} == 1)) || [[ ${#words[@]} == 2 && -n $typed ]]; then
    mapfile -t choices < <(_stridewise_words "$program")
  elif [[ $typed == *=* ]]; then
    typed=${typed##*[=:]}
    read -ra choices < <(_stridewise_values "$program" "${key#sweep.}")
  else
    mapfile -t choices < <(_stridewise_words "$program" "${words[1]}" | sort -u)
    if [[ $typed == sweep.* ]]; then choices=("${choices[@]/#/sweep.}"); fi
  fi

  for word in "${choices[@]}"; do
    if [[ $word == "$typed"* ]]; then COMPREPLY+=("$word"); fi
  done
  if [[ ${COMPREPLY[0]-} == *= ]]; then compopt -o nospace 2>/dev/null || true; fi
}

# Where nothing is offered, file names are.
complete -o default -F _stridewise stridewise
