// A page has a `title`, a `load` that asks the hub, and a `render`. It may have `checks` for the choices in its address,
// the `section` of the menu that it belongs to, and `isFor`, which keeps it out of the menu of those who may not see it.

import * as backlog from "./backlog.js";
import * as costs from "./costs/page.js";
import * as overview from "./overview.js";
import * as queues from "./queues.js";
import * as submission from "./submission.js";
import * as submissions from "./submissions.js";
import * as usage from "./usage.js";
import * as workers from "./workers.js";
import * as workload from "./workload/page.js";
import * as workloads from "./workloads.js";

export const PAGES = new Map(Object.entries({ overview, workloads, workload, submissions, submission, backlog, queues, workers, usage, costs }));
export const MENU = [...PAGES.keys()].filter((name) => !PAGES.get(name).section);
