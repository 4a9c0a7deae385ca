import { read } from "writgate:host/http@1.1.0";
import type { HttpRequest, Method } from "writgate:host/types@1.1.0";
import { callHost } from "./failure.ts";
import { Reply } from "./reply.ts";
import { jsonText, text } from "./text.ts";
import type { Scalar } from "./text.ts";

/**
 * A request to the action's connection. Each method returns a new one.
 *
 * A path is its segments, not encoded: `["v1", "charges", charge]`. A value stays one segment,
 * whatever it holds, unless its route has `**` there.
 */
export class Request {
  readonly wit: HttpRequest;

  private constructor(wit: HttpRequest) {
    this.wit = wit;
  }

  static get(path: Scalar[]): Request {
    return Request.of("get", path);
  }

  static post(path: Scalar[]): Request {
    return Request.of("post", path);
  }

  static put(path: Scalar[]): Request {
    return Request.of("put", path);
  }

  static patch(path: Scalar[]): Request {
    return Request.of("patch", path);
  }

  static delete(path: Scalar[]): Request {
    return Request.of("delete", path);
  }

  private static of(method: Method, path: Scalar[]): Request {
    return new Request({ method, path: path.map(text), query: [], headers: [] });
  }

  query(name: string, value: Scalar): Request {
    return new Request({ ...this.wit, query: [...this.wit.query, [name, text(value)]] });
  }

  /** Sets a header from the host's allow-list, in place of an earlier one of that name. */
  header(name: string, value: string): Request {
    const others = this.wit.headers.filter(([other]) => other !== name.toLowerCase());
    return new Request({ ...this.wit, headers: [...others, [name.toLowerCase(), value]] });
  }

  json(body: unknown): Request {
    return this.body("application/json", jsonText(body));
  }

  form(fields: Record<string, Scalar>): Request {
    const pairs = Object.entries(fields).map(([name, value]) => {
      return `${encodeURIComponent(name)}=${encodeURIComponent(text(value))}`;
    });
    return this.body("application/x-www-form-urlencoded", pairs.join("&"));
  }

  private body(contentType: string, body: string): Request {
    return new Request({ ...this.wit, body }).header("content-type", contentType);
  }

  /** Sends a GET now, from `inspect` or `observe`. Any status is a reply. */
  read(): Reply {
    return new Reply(callHost(() => read(this.wit)));
  }
}
