// The types of the admin API's responses. This file is only for the type checker, and is not
// served.

type Time = string;

type State = `TASK_STATE_${
  | "SUBMITTED"
  | "WORKING"
  | "INPUT_REQUIRED"
  | "AUTH_REQUIRED"
  | "COMPLETED"
  | "FAILED"
  | "CANCELED"
  | "REJECTED"}`;

type StateCounts = Partial<Record<State, number>>;

interface Overview {
  node: string;
  version: string;
  now: Time;
  held: number;
  tenants: { id: string; agent?: string; states: StateCounts }[];
  moreTenants: boolean;
  samples: Sample[];
  finished: { at: Time; states: StateCounts }[];
  tokens: TokenTotal[];
}

interface TokenTotal {
  tenant: string;
  agent: string;
  model: string;
  promptTokens: number;
  completionTokens: number;
  totalTokens: number;
  cacheReadTokens?: number;
}

interface Tenant {
  id: string;
  source: "file" | "database";
  agent: string;
  agentMissing: boolean;
  open: boolean;
  skills: { id: string; description?: string; examples?: string[] }[];
  states: StateCounts;
}

interface TenantDetail extends Tenant {
  keys: TenantKey[];
  settings?: TenantSettings;
  hasSigningSecret?: boolean;
}

interface TenantSettings {
  agent: string;
  open?: boolean;
  retention?: string;
  deadline?: string;
}

interface TenantKey {
  id: string;
  caller: string;
  source: "file" | "settings" | "created";
  createdAt?: Time;
}

interface TenantList {
  tenants: Tenant[];
  total: number;
  agents: string[];
  nextPageToken?: string;
}

interface AuditPage {
  entries: AuditEntry[];
  nextPageToken?: string;
}

interface AuditEntry {
  id: string;
  at: Time;
  action: string;
  tenant?: string;
  task?: string;
  peer?: string;
  outcome: "done" | "refused" | "failed" | "unknown";
  status?: number;
  detail?: string;
}

type BulkAction = "cancel" | "retry" | "resume";

interface BulkBatch {
  done: number;
  refused: { id: string; message: string }[];
  nextPageToken: string;
}

interface Sample {
  at: Time;
  states: StateCounts;
  queued: number;
  oldestQueuedMs?: number;
  webhooksPending: number;
  webhooksFailing: number;
}

interface TaskList {
  tasks: TaskSummary[];
  offset: number;
  totalSize: number;
  more?: true;
  indexing?: true;
  nextPageToken: string;
  previousPageToken: string;
}

interface TaskSummary {
  id: string;
  tenant: string;
  caller: string;
  contextId: string;
  agent: string;
  version?: string;
  parentId?: string;
  turn?: number;
  state: State;
  held: boolean;
  unreadable?: true;
  createdAt?: Time;
  statusAt: Time;
  preview: string;
  statusText?: string;
  node?: string;
  dueAt?: Time;
  crashes: number;
  bytes: number;
}

interface TaskDetail extends TaskSummary {
  agentVersion?: string;
  retryOf?: string;
  retriedAs: RetriedAs[];
  steps: Step[];
  signals: SignalWait[];
  deadlineAt?: Time;
  children: number;
  steering: boolean;
  activity: { kind: ActivityKind; text: string };
  hold?: Hold;
  question?: Message;
  task: Task;
  timeline: TimelineItem[];
  timelineOmitted: number;
  webhooks: Webhook[];
}

interface RetriedAs {
  id: string;
  at: Time;
  from?: string;
  state?: State;
}

interface Step {
  name: string;
  atMostOnce?: "succeeded" | "failed" | "unknown";
}

interface SignalWait {
  name: string;
  occurrence: number;
}

interface Piece<T> {
  items: T[];
  omitted: number;
}

interface Hold {
  since: Time;
  unclaimed: string[];
  unusable: string[];
}

type ActivityKind =
  | "running"
  | "queued"
  | "question"
  | "signal"
  | "child"
  | "timer"
  | "turn"
  | "agentMissing"
  | "heldUp"
  | "mismatch"
  | "cleaningUp"
  | "finished";

type TimelineItem = { startedAt: Time; endedAt?: Time; durationMs?: number } & (
  | { kind: "state"; state: State; text?: string }
  | {
      kind: "step";
      name: string;
      occurrence: number;
      attempt: number;
      outcome:
        | "running"
        | "succeeded"
        | "succeededLate"
        | "failed"
        | "retried"
        | "interrupted"
        | "carried";
      error?: string;
      result?: string;
    }
  | {
      kind: "wait";
      name: string;
      occurrence: number;
      wait: "question" | "signal" | "timer" | "backoff" | "child";
      until?: Time;
      text?: string;
      outcome:
        | "open"
        | "answered"
        | "signaled"
        | "elapsed"
        | "succeeded"
        | "failed"
        | "abandoned"
        | "carried";
      error?: string;
      result?: string;
    }
  | {
      kind: "call";
      name: string;
      occurrence: number;
      call: "state" | "messages" | "child";
      outcome: "succeeded" | "failed";
      error?: string;
      result?: string;
    }
  | { kind: "message"; text: string; child?: string }
  | { kind: "hook"; error: string }
  | { kind: "upgrade"; version: string }
  | { kind: "signal"; name: string }
  | {
      kind: "hold";
      error: string;
      outcome: "open" | "released" | "resumed" | "replaced" | "abandoned";
    }
);

interface Conversation {
  tenant: string;
  caller: string;
  contextId: string;
  tasks: Task[];
  totalSize: number;
  state: Record<string, unknown>;
}

interface ChildList {
  tasks: TaskSummary[];
  after: string | null;
  totalSize: number;
}

interface Schedule {
  name: string;
  tenant: string;
  timing: string;
  message: string;
  overlap: "skip" | "allow";
  paused: boolean;
  nextAt?: Time;
  lastTaskId?: string;
  lastFiredAt?: Time;
}

interface FormerVersion {
  agent: string;
  version: string;
  presentVersion: string;
  tasks: number;
}

interface Webhook {
  id: string;
  host?: string;
  phase: string;
  delivered: number;
  pending: number;
  skipped: number;
  failures: number;
  failingSince?: Time;
  nextAt?: Time;
  lastError?: string;
  attempts: { startedAt: Time; durationMs: number; event: number; error?: string }[];
}

interface Task {
  id: string;
  status: { state: State; message?: Message; timestamp?: Time };
  history?: Message[];
  historyOmitted?: number;
  artifacts?: Artifact[];
  artifactsOmitted?: number;
  metadata?: object;
  metadataCut?: Cut;
}

interface Parts {
  parts: Part[];
  partsOmitted?: number;
  partsPath?: string;
}

interface Message extends Parts {
  messageId: string;
  role: "ROLE_USER" | "ROLE_AGENT";
}

interface Artifact extends Parts {
  artifactId: string;
  name?: string;
  description?: string;
}

interface Cut {
  kind: "text" | "url" | "data" | "raw";
  bytes: number;
  head?: string;
  tail?: string;
  path: string;
}

interface Part {
  text?: string;
  raw?: string;
  url?: string;
  data?: unknown;
  cut?: Cut;
  filename?: string;
  mediaType?: string;
}

// TypeScript does not declare these two yet. In browsers that have them, they let a number keep
// its spelling.
interface JSON {
  rawJSON?(text: string): unknown;
  parse(
    text: string,
    reviver: (key: string, value: unknown, context: { source: string }) => unknown,
  ): unknown;
}
