# Run the command $1 with a profiler in any Python, Go test or Node that it starts, and print what they found.
# $2 is the benchmark tool, if it has one. Each hook is a variable, so it works through make or a script too.
export PROFILES="$(mktemp -d)"
cd "$PROFILES" || exit 1

cat > sitecustomize.py <<'END'
import atexit, cProfile, os
profile = cProfile.Profile()
atexit.register(profile.dump_stats, os.path.join(os.path.dirname(__file__), "%d.prof" % os.getpid()))
profile.enable()
END

cat > summary.py <<'END'
import collections, glob, os, pstats, sys
tables = [pstats.Stats(file) for file in glob.glob(os.environ["PROFILES"] + "/*.prof")]
own, whole, calls = (collections.Counter() for _ in range(3))
for table in tables:
    # In a geometric mean, each benchmark counts the same.
    total = table.total_tt * len(tables) if sys.argv[1] else sum(each.total_tt for each in tables)
    for place, (_, count, inside, below, _) in table.stats.items():
        own[place] += inside / (total or 1)
        whole[place] += below / (total or 1)
        calls[place] += count
print("   own  with callees      calls  function")
for (file, line, name), share in own.most_common(30):
    where = "" if file == "~" else "%s:%d" % (file.replace(os.getcwd() + "/", "").split("-packages/")[-1], line)
    print("%5.1f%% %12.1f%% %10d  %s %s" % (100 * share, 100 * whole[file, line, name], calls[file, line, name], name, where))
END

cat > go-exec <<'END'
#!/bin/sh
exec "$@" -test.cpuprofile="$PROFILES/$$.cpu"
END
chmod +x go-exec

cat > hook.cjs <<'END'
const session = new (require("inspector").Session)()
session.connect()
session.post("Profiler.enable")
session.post("Profiler.start")
const save = () => session.post("Profiler.stop", (error, found) => {
  for (const { hitCount, callFrame: at } of error ? [] : found.profile.nodes) {
    const where = at.url.replace("file://", "").replace(process.cwd() + "/", "")
    if (hitCount && at.functionName != "(idle)")
      require("fs").appendFileSync(`${process.env.PROFILES}/node`, `${hitCount}\t${at.functionName || "(anonymous)"} ${where}${where && ":" + (at.lineNumber + 1)}\n`)
  }
})
process.on("exit", save)
process.once("SIGTERM", () => (save(), process.kill(process.pid, "SIGTERM")))  // as a test runner ends its workers
END

cd "$OLDPWD" || exit 1
(
  export GOFLAGS="$GOFLAGS -exec=$PROFILES/go-exec" NODE_OPTIONS="$NODE_OPTIONS --require $PROFILES/hook.cjs"
  if [ "$2" = pytest-benchmark ]; then  # it turns any other profiler off
    export PYTEST_ADDOPTS="$PYTEST_ADDOPTS --benchmark-cprofile=tottime --benchmark-cprofile-dump=$PROFILES/p"
  else
    export PYTHONPATH="$PROFILES${PYTHONPATH:+:$PYTHONPATH}"
  fi
  sh -c "$1" >/dev/null 2>&1
) || exit 1

found() { [ -e "$1" ]; }
if found "$PROFILES"/*.prof; then
  "$(command -v python3 || command -v python)" -I "$PROFILES/summary.py" "$([ "$2" = pytest-benchmark ] && echo alike)"
fi
if found "$PROFILES"/*.cpu; then
  go tool pprof -top -nodecount=30 -symbolize=none -hide='^(runtime|testing|internal)[./]' "$PROFILES"/*.cpu 2>/dev/null | sed -n '/flat%/,$p'
fi
if found "$PROFILES/node"; then
  awk -F '\t' '{ hits[$2] += $1; all += $1 } END { for (f in hits) printf "%5.1f%%  %s\n", 100 * hits[f] / all, f }' \
    "$PROFILES/node" | sort -rn | head -n 30
fi
rm -rf "$PROFILES"
