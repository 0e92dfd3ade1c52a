/** How a test's helper fails. */

/** A task neither ended nor came to a wait in time. The text says what it was doing. */
export class Stuck extends Error {
  override name = "Stuck";
}

/** The code does not fit a task's journal. The text is the reason that an operator would see. */
export class Held extends Error {
  override name = "Held";
}

/** The server refused what the test asked for, such as a signal to a task that has ended. */
export class Refused extends Error {
  override name = "Refused";
}
