# shellcheck shell=bash disable=SC2154,SC2034
# Sets up, starts and fills the projects that `run` measures. It shares that script's variables.

writgate() { "$WRITGATE" "$@" 2>>"$work/setup.log" || { tail -n 20 "$work/setup.log" >&2 && false; }; }

# action NAME HANDLER CONNECTION SETTINGS
action() {
  printf '\n[actions."%s"]\nconnection = "%s"\nsettings = { %s }\n' "$1" "$3" "$4" >>writgate.toml
  writgate handler pin "$1" "$2" >/dev/null
}

# project NAME [INIT_OPTION]: enters a new project in which one agent may update DNS.
project() {
  mkdir "$work/$1" && cd "$work/$1" || return
  writgate init "${@:2}" >/dev/null
  sed -i 's/:878[78]"/:0"/' writgate.toml
  local credentials=credentials
  [ ! -d credentials/executor ] || credentials=credentials/executor
  (umask 077 && echo benchmark >$credentials/dns_token)
  cat >>writgate.toml <<END

[caps]
pending_per_agent = 20000

[connections.dns]
kind = "http"
url = "$target"
auth = { kind = "header", name = "X-API-Key", credential = "dns_token" }
END
  action dns.record.update powerdns-record dns 'zones = ["example.com"]'
  agent_key=$(writgate agent add bot)
  person_key=$(writgate person add owner)
  cat >policies/rules.cedar <<'END'
permit (principal == Agent::"bot", action == Action::"dns.record.update", resource)
when { context.params.zone == "example.com" };

@escalate("A long time to live is hard to take back")
forbid (principal, action == Action::"dns.record.update", resource) when { context.params.ttl > 3600 };
END
  # As an operator would. It also compiles the handler, which the server then finds cached.
  writgate check >/dev/null
}

proposal() {
  jq -nc --argjson ttl "$1" '{action: "dns.record.update", reason: "benchmark",
    params: {zone: "example.com", name: "www.example.com", type: "A", value: "192.0.2.1", ttl: $ttl}}'
}

# serve [OPTION]...: starts a server in the current project, and returns when it is ready.
serve() {
  local ready
  rm -f announced && mkfifo announced
  "$WRITGATE" --json serve "$@" >announced 2>>serve.log &
  servers+=($!)
  status_files+=("/proc/$!/status")
  read -r ready <announced || { tail serve.log >&2 && false; }
  if [[ $ready =~ \"agents\":\"([^\"]+)\",\"people\":\"([^\"]+)\" ]]; then
    agents=${BASH_REMATCH[1]} people=${BASH_REMATCH[2]}
  fi
}

stop() {
  kill "${servers[@]}"
  wait "${servers[@]}"
  servers=() status_files=()
}

pin_every_handler() {
  cat >>writgate.toml <<'END'

[connections.mail]
kind = "smtp"
url = "smtp://127.0.0.1:18691"

[connections.customers]
kind = "postgres"
url = "postgres://nobody@127.0.0.1:18692/none"
statements = { get_customer = { sql = "select 1" }, update_customer = { sql = "select 1" } }
END
  local rooms='rooms = { hall = ["light.hall", "cover.hall"] }' handler
  for handler in hass-light hass-cover hass-cover-stop hass-state; do action $handler $handler dns "$rooms"; done
  for handler in issue-create issue-transition; do action $handler $handler dns 'repositories = ["acme/app"]'; done
  action cloudflare cloudflare-record dns 'zones = ["example.com"]'
  action refund stripe-refund dns 'currency = "usd"'
  action scale kubernetes-scale dns 'namespaces = ["web"]'
  action mail mail-send mail 'from = "bot@example.com"'
  action customer customer-update customers ''
}

# add_declared_handlers COUNT: no two have the same program or bounds. The first takes the measured action.
add_declared_handlers() {
  local n pin
  cp -r "$here/dns-record" handler
  for ((n = 0; n < $1; n++)); do
    sed -i "s/^name = \"dns-record.*/name = \"dns-record-$n\"/; s/^code = .*/code = \"delegated-$n\"/; s/AAAA[|X0-9]*)/AAAA|X$n)/" \
      handler/*.toml handler/wit/action.wit
    pin=$(writgate --json handler build handler --output built.wasm | jq -r .digest)
    writgate handler register built.wasm >/dev/null
    if ((n == 0)); then
      writgate handler pin dns.record.update "$pin" >/dev/null
    else
      printf '\n[actions."zone%d.record.update"]\nconnection = "dns"\nsettings = { zones = ["zone%d.example"] }\npin = "%s"\n' \
        $n $n "$pin" >>writgate.toml
    fi
  done
}

# add_actions_and_rules ACTIONS RULES: the rules are spread evenly over the actions, the measured one too.
add_actions_and_rules() {
  local pin names=(dns.record.update) n
  pin=$(grep -m1 '^pin' writgate.toml)
  for ((n = 1; n < $1; n++)); do
    names+=("zone$n.record.update")
    printf '\n[actions."%s"]\nconnection = "dns"\nsettings = { zones = ["zone%d.example"] }\n%s\n' \
      "${names[n]}" $n "$pin" >>writgate.toml
  done
  for ((n = 2; n < $2; n++)); do
    printf 'forbid (principal, action == Action::"%s", resource) when { context.params.name == "keep%d.example.com" };\n' \
      "${names[n % $1]}" $n
  done >policies/many.cedar
}

# fill COUNT TTL: makes at least that many proposals. With a long TTL they stay pending.
fill() {
  local left=$1 sent
  while ((left > 0)); do
    sent=$(KEY=$agent_key FIRST=$((RANDOM * 32768 + RANDOM)) TTL=$2 LABEL=fill CONNECTIONS=64 \
      wrk -t1 -c64 -d1s -s "$here/propose.lua" "$agents/v1/proposals?wait=5" |
      awk '/requests in/ { all = $1 } /Non-2xx/ { refused = $NF } END { print all - refused }')
    ((sent > 0)) || { echo "The store cannot be filled; see $PWD/serve.log" >&2 && return 1; }
    left=$((left - sent))
  done
  echo "large filled=$(($1 - left)) ttl=$2"
}

count_proposals() { sqlite3 -readonly state/writgate.db 'SELECT max(rowid) FROM proposals'; }

# time_pages PATH...: the median and the slowest of 21 requests each, the first of them cold.
time_pages() {
  local path
  for path; do
    for _ in {1..21}; do
      curl -fso /dev/null -w '%{http_code} %{time_total}\n' -H "Authorization: Bearer $person_key" "$people$path"
    done | sort -k2n | awk -v path="$path" '$1 != 200 { exit 1 } { ms[NR] = $2 * 1000 }
      END { printf "page %s median_ms=%.1f slowest_ms=%.1f\n", path, ms[11], ms[21] }'
  done
}

start_postgres() {
  local bin=/usr/lib/postgresql/15/bin data=$work/database as=()
  [ ! -d "$data" ] || return 0
  mkdir "$data"
  if [ "$(id -u)" = 0 ]; then
    as=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
    chown nobody "$data"
  fi
  cd "$work" || return
  "${as[@]}" $bin/initdb -D "$data" -U writgate -A trust -E UTF8 >/dev/null
  "${as[@]}" $bin/postgres -D "$data" -h 127.0.0.1 -p 18693 -k '' 2>"$work/postgres.log" &
  database=$!
  services+=($!)
  until $bin/pg_isready -qh 127.0.0.1 -p 18693; do sleep 0.2; done
}

# Its port 18694 answers 2 ms later.
start_distant_postgres() {
  start_postgres
  [ -z "$delay" ] || return 0
  python3 "$here/delay.py" 18694 18693 1 &
  delay=$!
  services+=($!)
}

# The bytes of the current project's store with its indexes, and its proposals.
store_size() {
  if [ -f state/writgate.db ]; then
    sqlite3 state/writgate.db 'SELECT page_count * page_size, (SELECT count(*) FROM proposals) FROM pragma_page_count, pragma_page_size'
  else
    /usr/lib/postgresql/15/bin/psql -qtAh 127.0.0.1 -p 18693 -U writgate "$database_name" -c "
      SELECT sum(pg_total_relation_size(relid))::bigint, (SELECT count(*) FROM writgate.proposals) FROM pg_stat_user_tables"
  fi
}

# The same once PostgreSQL's store is compacted, since it uses the room of old rows again.
compact_size() {
  [ -f state/writgate.db ] || /usr/lib/postgresql/15/bin/vacuumdb -qf -h 127.0.0.1 -p 18693 -U writgate "$database_name"
  store_size
}

# bytes_a_proposal SIZE_BEFORE SIZE_AFTER
bytes_a_proposal() { awk -F '|' '{ printf "%.0f", ($3 - $1) / ($4 - $2) }' <<<"$1|$2"; }

# use_postgres PORT DATABASE
use_postgres() {
  /usr/lib/postgresql/15/bin/createdb -h 127.0.0.1 -p 18693 -U writgate "$2"
  database_name=$2
  printf '\n[store]\nurl = "postgres://writgate@127.0.0.1:%s/%s?sslmode=disable"\n' "$1" "$2" >>writgate.toml
}
