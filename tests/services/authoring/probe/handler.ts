// Uses all of the SDK for HTTP, and tries the sandbox's walls where the flag's name says so.

import type * as wit from "local:handler/action";
import type { Facts, Params } from "local:handler/action";
import { getEnvironment } from "wasi:cli/environment@0.2.0";
import { getDirectories } from "wasi:filesystem/preopens@0.2.0";
import { createTcpSocket } from "wasi:sockets/tcp-create-socket@0.2.0";
import * as sdk from "#writgate";

export const action: typeof wit = sdk.writeAction({ inspect, plan, apply, observe });

function inspect(params: Params): Facts {
  switch (params.flag) {
    case "outside": {
      const [folders, variables] = [getDirectories().length, getEnvironment().length];
      throw new sdk.Failure("saw", `folders=${folders} variables=${variables} tcp=${hasTcp()}`);
    }
    case "loop":
      for (;;);
    case "allocate":
      for (const kept = []; ; ) kept.push(new Uint8Array(16 << 20));
    case "credential": {
      const reply = request(params).read();
      const seen = `${reply.headers.join()} ${reply.text()}`;
      throw new sdk.Failure("saw", seen.split("").toReversed().join(""));
    }
    case "crash":
      throw new RangeError("on purpose");
    case "elsewhere":
      sdk.Request.get(["admin"]).read();
  }
  sdk.log("reading");
  return { percent: request(params).read().json<Facts>().percent };
}

function hasTcp(): boolean {
  try {
    return Boolean(createTcpSocket("ipv4"));
  } catch (error) {
    if (error instanceof Error && "payload" in error) return false;
    throw error;
  }
}

function plan(params: Params): sdk.Plan {
  const put = sdk.Request.put(["environments", params.environment, "flags", params.flag]);
  return {
    summary: sdk.setting<string[]>("environments").join(" and "),
    targets: [params.flag],
    writes: [put.form({ note: "a&b=ü +", by: sdk.proposalId() })],
    expect: {
      percent: sdk.between(params.percent, 100),
      owner: sdk.contains("Zoë"),
      on: sdk.oneOf([true]),
      tags: sdk.equals(["a", "b"]),
      lock: sdk.absent(),
    },
  };
}

function apply(): sdk.Receipt {
  return { id: sdk.sendAll()?.header("X-Change") };
}

function observe(params: Params, receipt: sdk.Receipt | undefined): sdk.Observation {
  const { state, percent, owner, on, lock } = request(params).read().json<Record<string, sdk.Value>>();
  if (state === "queued") return sdk.notYet("it is queued");
  if (state === "vetoed") return sdk.rejected("it was vetoed");
  if (state === "hidden") return sdk.cannotCheck("it is hidden");
  return sdk.observed({ percent, owner, on, lock, tags: ["b", "a"], change: receipt?.id });
}

function request(params: Params): sdk.Request {
  const get = sdk.Request.get(["environments", params.environment, "flags", params.flag]);
  return get.query("page", 1).header("Accept", "application/json");
}
