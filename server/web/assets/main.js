import { showCache } from "./cache.js";
import { showJob } from "./job.js";
import { showJobs } from "./jobs.js";
import { showOverview } from "./overview.js";
import { showWorkers } from "./workers.js";

const [, section, id] = location.pathname.split("/");
const pages = { "": showOverview, jobs: id ? showJob : showJobs, workers: showWorkers, cache: showCache };
const main = document.querySelector("main");

document.querySelector(`nav a[href="/${section}"]`).setAttribute("aria-current", "page");
main.replaceChildren();
pages[section](main, id);
