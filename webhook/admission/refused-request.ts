const STATUS = {
  malformed: 400,
  too_complex: 400,
  unauthenticated: 401,
  not_found: 404,
  too_slow: 408,
  too_large: 413,
  not_json: 415,
  overloaded: 503,
};

export const REFUSAL_REASONS = Object.keys(STATUS);

/** A request that gets no review. If it was the API server's, the write goes ahead without us. */
export class RefusedRequest extends Error {
  readonly status: number;

  constructor(
    readonly reason: keyof typeof STATUS,
    message: string,
  ) {
    super(message);
    this.status = STATUS[reason];
  }
}
