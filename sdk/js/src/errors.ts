/** After any but `outcome-unknown`, nothing was done, except that a fetch may have reached its server. */
export type ErrorCode =
  | "invalid"
  | "invalid-cursor"
  | "bad-address"
  | "bad-image"
  | "not-found"
  | "already-exists"
  | "conflict"
  | "needs-index"
  | "too-large"
  | "not-allowed"
  | "over-quota"
  | "timed-out"
  | "upstream"
  | "contended"
  | "unavailable"
  | "outcome-unknown"
  | "internal";

/** How the services fail. */
export class GaleError extends Error {
  override name = "GaleError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

export function invalid(message: string): GaleError {
  return new GaleError("invalid", message);
}

/** The same functions of the host, which throw a `GaleError` where they fail. */
export function guarded<Host extends object>(host: Host): Host {
  const guard =
    (call: (...values: unknown[]) => unknown) =>
    (...values: unknown[]) => {
      try {
        return call(...values);
      } catch (error) {
        const failure = (error as { payload?: string | { code: ErrorCode; message: string } }).payload;
        if (failure === undefined) throw error;
        throw typeof failure === "string" ? new Error(failure) : new GaleError(failure.code, failure.message);
      }
    };
  return Object.fromEntries(Object.entries(host).map(([name, call]) => [name, guard(call)])) as Host;
}
