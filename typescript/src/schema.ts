/** Checks a value against a schema of any library that implements Standard Schema. */

/** The part of https://standardschema.dev that this package uses. */
export interface StandardSchema<Output = unknown> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Verdict<Output> | Promise<Verdict<Output>>;
  };
}

type Verdict<Output> =
  { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

const MAX_ISSUES = 5;

/** Returns the schema's output for this value, or throws a `TypeError` that lists the issues. */
export async function parse<Output>(schema: StandardSchema<Output>, value: unknown) {
  const verdict = await schema["~standard"].validate(value);
  if (!verdict.issues) return verdict.value;
  const issues = verdict.issues.slice(0, MAX_ISSUES).map(({ message, path = [] }) => {
    const place = path.map((it) => String(typeof it === "object" ? it.key : it)).join(".");
    return place ? `${place}: ${message}` : message;
  });
  throw new TypeError(`The result does not fit the step's schema (${issues.join("; ")}).`);
}
