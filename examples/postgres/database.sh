# `prepare` makes cluster.tar once, because unpacking a cluster is much quicker than initdb.
# `start` and `read` run in an episode's state folder. The database listens only on a socket there.
set -eu

here=$(dirname "$0")
for folder in /usr/lib/postgresql/*/bin; do  # Debian keeps the server's programs off the PATH.
    PATH=$folder:$PATH
done

start() {
    pg_ctl start --silent --pgdata="$1/cluster" --log="$1/log" \
        --options="-k '$1' -c listen_addresses= -c fsync=off -c shared_buffers=8MB"
}

run_sql() {
    psql --no-psqlrc --quiet --tuples-only --no-align --set=ON_ERROR_STOP=1 \
        --host="$1" --username=owner --dbname=postgres --file="$2"
}

case $1 in
prepare)
    work=$(mktemp -d)
    trap 'rm -r "$work"' EXIT
    initdb --pgdata="$work/cluster" --username=owner --auth=trust --locale=C --encoding=UTF8 \
        --wal-segsize=1 --no-sync >/dev/null
    start "$work"
    run_sql "$work" "$here/seed.sql" || status=$?
    pg_ctl stop --silent --pgdata="$work/cluster"
    [ "${status:-0}" = 0 ] && tar -cf "$here/cluster.tar" -C "$work" cluster
    ;;
start)
    tar -xf "$here/cluster.tar"
    start "$PWD"
    ;;
read)
    run_sql "$PWD" "$here/tables.sql"
    ;;
esac
