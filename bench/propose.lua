-- The load for wrk: every request sets a DNS name that no other has set.
local env = os.getenv
local headers = { ["Authorization"] = "Bearer " .. env("KEY"), ["Content-Type"] = "application/json" }
local before = '{"action":"dns.record.update","reason":"benchmark","params":{"zone":"example.com","name":"h'
  .. env("FIRST") .. "-"
local after = '.example.com","type":"A","value":"192.0.2.1","ttl":' .. env("TTL") .. "}}"
local count = 0
local threads = {}

-- Global, so that `done` can read it from each thread. wrk itself would count a 202 as a success.
executed = 0

function setup(thread)
  threads[#threads + 1] = thread
end

function request()
  count = count + 1
  return wrk.format("POST", nil, headers, before .. count .. after)
end

function response(status)
  if status == 200 then executed = executed + 1 end
end

function done(summary, latency)
  local total = 0
  for _, thread in ipairs(threads) do total = total + thread:get("executed") end
  local errors = summary.errors
  local lost = summary.requests - total + errors.connect + errors.read + errors.write + errors.timeout
  print(string.format("%s connections=%s actions_per_s=%.0f p50_ms=%.2f p99_ms=%.2f not_executed=%d",
    env("LABEL"), env("CONNECTIONS"), total / summary.duration * 1e6,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000, lost))
end
