declare module 'gale:platform/errors@1.0.0' {
  /**
   * After any but `outcome-unknown`, nothing was done, except that a fetch may have reached its server.
   * # Variants
   * 
   * ## `"invalid"`
   * 
   * ## `"not-found"`
   * 
   * ## `"already-exists"`
   * 
   * ## `"bad-address"`
   * 
   * It is not an e-mail address.
   * ## `"bad-image"`
   * 
   * The file is damaged, or is no image.
   * ## `"too-large"`
   * 
   * ## `"not-allowed"`
   * 
   * ## `"over-quota"`
   * 
   * ## `"timed-out"`
   * 
   * ## `"upstream"`
   * 
   * The server of a fetch cannot be found, reached or trusted.
   * ## `"unavailable"`
   * 
   * Try again later.
   * ## `"outcome-unknown"`
   * 
   * ## `"internal"`
   * 
   * Trying again will not help.
   */
  export type Code = "invalid" | "not-found" | "already-exists" | "bad-address" | "bad-image" | "too-large" | "not-allowed" | "over-quota" | "timed-out" | "upstream" | "unavailable" | "outcome-unknown" | "internal";
  export interface Error {
    code: Code,
    message: string,
  }
}
