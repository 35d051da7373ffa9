// The report of one trace.

const isWhole = (quality) => quality.complete && quality.dropped + quality.skipped === 0;

function findingsSection({ findings }) {
  if (!findings.length) return;
  section("Findings", findings.length > 1 ? "The costliest first" : "", null, findings.map((finding) =>
    el("article", { class: "finding" },
      el("div", null, el("span", { class: "id" }, finding.id), finding.cost_ns > 0 && [
        el("b", { class: "cost" }, share(finding.share)),
        el("span", { class: "soft" }, `${duration(finding.cost_ns)} in all`),
        el("div", { class: "meter" }, el("i", { style: `width: ${100 * clamp(finding.share, 0, 1)}%` })),
      ]),
      el("div", null, el("h3", null, prose(finding.message)), el("p", null, prose(finding.evidence)),
        finding.source?.text && el("p", null, el("span", { class: "soft" }, `Line ${finding.source.line}: `), el("code", null, finding.source.text)),
        el("p", null, el("b", null, "Try: "), prose(finding.advice)),
        finding.gain && el("p", null, el("b", null, "Gain: "), finding.gain),
        el("p", null, el("b", null, "More: "), el("code", null, finding.command))))));
}

function qualitySection({ quality, cautions, sampling = [] }) {
  const facts = [...cautions, ...sampling];
  section("Quality", "How far these figures can be trusted", null,
    el("p", null, el("b", null, quality.complete ? "Complete. " : "Incomplete. "),
      `${counted(quality.events, "event")} read, ${count(quality.dropped)} dropped by the recorder, ${count(quality.skipped)} skipped by the reader.`),
    facts.length > 0 && el("ul", null, facts.map((fact) => el("li", null, fact))));
}

function tracePage(data) {
  const { quality, findings, labels: [steps] } = data;
  const perRank = steps && Math.round(steps.count / (data.heat ? data.ranks : 1));
  const name = data.title.split("/").findLast((part) => part.replaceAll(".", "")) ?? data.title;
  document.title = `${name} · opscope`;
  document.querySelector("main").append(
    el("h1", null, name),
    el("p", { class: "soft" }, [data.producer, counted(data.ranks, "rank"), duration(data.duration_ns), name !== data.title && data.title]
      .filter(Boolean).join(" · ")),
    el("div", { class: "tiles" },
      steps && tile(`${steps.count > 1 ? "Median step" : "Step"}${steps.label ? `, ${steps.label}` : ""}`, duration(steps.p50_ns), perRank > 1 ? `of ${counted(perRank, "step")}` : steps.count > 1 ? "of one step on each rank" : "the only one"),
      perRank > 1 && tile("Slowest step", duration(steps.max_ns), `${(steps.max_ns / Math.max(steps.p50_ns, 1)).toFixed(2)} × the median`),
      data.device_busy !== null && tile("Device busy", share(data.device_busy), "from its first task to its last"),
      tile("Findings", count(findings.length), findings[0]?.id ?? "nothing stands out"),
      tile("Events", count(quality.events), isWhole(quality) ? "none lost" : "see Quality")));
  findingsSection(data);
  requestsSection(data);
  stepsSection(data);
  timelineSection(data);
  tableSection("Critical path", `What the steps really waited for${data.ranks > 1 ? `, on rank ${data.path_rank}` : ""}`, data.path);
  tableSection("What if", data.whatif_refusal || "The median step, replayed with a change", data.whatif);
  const when = data.follows_warmup ? ", after warm-up" : "";
  const how = data.is_sampled ? "Sampled" : "Traced";
  flameSection("Python", `${how} stacks by function, without idle threads${when}`, data.stack_flame);
  tableSection("Lines", `${how}: your own code, with the libraries that it calls${when}`, data.own_lines);
  flameSection("Flame", `Time by call path, over all threads${when}`, data.flame);
  ranksSection(data);
  memorySection(data);
  const sampled = data.sampling.length > 0 ? "; sampled, as Quality says" : "";
  tableSection("Devices", "Overlapping tasks count once", data.devices);
  tableSection("Operators", `Scopes of every kind${data.follows_warmup ? ", after warm-up" : ""}${sampled}`, data.ops);
  tableSection("Layers", `Each with the layers below it${sampled}`, data.layers, { isTree: true });
  tableSection("Functions", `${how}: Python of every library${when}`, data.functions);
  tableSection("Tasks", `Work on devices, by name${sampled}`, data.tasks);
  tableSection("Roofline", prose(data.roofline_remarks), data.roofline);
  qualitySection(data);
}
