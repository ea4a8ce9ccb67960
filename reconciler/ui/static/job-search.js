// Searches all jobs by the files of `search_index.py`, and loads a bounded part of them for one page of matches.
"use strict";

const jobSearch = (() => {
  const PAGE_SIZE = 50;
  // The bytes that one page of matches may load: for narrowing the candidates down, and in all.
  const MOST_FOR_PAIRS = 250_000;
  const MOST_IN_ALL = 650_000;
  const FILES_AT_ONCE = 6;
  const TRIES = 3;
  const SYMBOLS = "abcdefghijklmnopqrstuvwxyz0123456789";
  const FIELDS = ["text", "id", "address", "kind", "phase", "queue", "user", "size", "why", "since"];

  class MovedOn extends Error {}

  // The files that have been asked for, by name. All are of one reading.
  let files = new Map();

  async function download(name) {
    const answer = await fetch(site.url(`jobs/search/${name}.json`), { cache: "no-cache" });
    if (!answer.ok) throw new MovedOn();
    const body = await answer.blob();
    return { ...JSON.parse(await body.text()), bytes: body.size };
  }

  // Reads files for one search, and counts their bytes. A cached file counts too, so an address has one answer.
  function reader() {
    const [cache, counted] = [files, new Set()];
    let version;
    return {
      bytes: 0,
      async read(name) {
        if (!cache.has(name)) cache.set(name, download(name));
        const file = await cache.get(name);
        version ??= file.version;
        if (file.version !== version) throw new MovedOn();
        if (!counted.has(name)) this.bytes += file.bytes;
        counted.add(name);
        return file.content;
      },
    };
  }

  // The positions that are in any of the packed sets, as one flag for each position.
  function flagsOf(sets, length) {
    const flags = new Uint8Array(length);
    for (const packed of sets) {
      if (typeof packed === "string") {
        const bitmap = atob(packed);
        for (let at = 0; at < length; at++) flags[at] |= (bitmap.charCodeAt(at >> 3) >> (at & 7)) & 1;
      } else {
        let at = 0;
        for (const step of packed) flags[(at += step)] = 1;
      }
    }
    return flags;
  }

  // Each run of three symbols in a word, or its two. The last comes first, since names differ most at their ends.
  function runsOf(word) {
    const symbols = [...word].map((each) => (SYMBOLS.includes(each) ? each : SYMBOLS[each.codePointAt(0) % SYMBOLS.length]));
    if (symbols.length === 2) return [symbols.join("")];
    return symbols.slice(2).map((_, at) => symbols.slice(at, at + 3).join("")).reverse();
  }

  // The positions that pass the filters, and whose text may have all the words.
  async function candidatesOf(source, index, words, filters) {
    let positions = Array.from({ length: index.entries }, (_, at) => at);
    const keep = (sets) => {
      const flags = flagsOf(sets, index.entries);
      positions = positions.filter((at) => flags[at]);
    };
    for (const [key, value] of filters) {
      const known = index.filters.find((each) => each[0] === key && each[1] === value);
      keep(known ? [await source.read(known[2])] : []);
    }
    // The words take turns, so that each narrows the candidates before the bytes run out.
    const turns = words.flatMap((word) => runsOf(word).map((run, turn) => ({ run, turn }))).sort((a, b) => a.turn - b.turn);
    const most = source.bytes + MOST_FOR_PAIRS;
    for (const { run } of index.hasPairs ? turns : []) {
      if (positions.length <= FILES_AT_ONCE || source.bytes > most) break;
      const followers = await source.read(`pair/${run.slice(0, 2)}`);
      keep(run.length === 2 ? Object.values(followers) : [followers[run[2]] ?? []]);
    }
    return positions;
  }

  // Goes through the candidates until a page is full. `rest` is the first position that it has not come to.
  async function matchesAmong(candidates, source, index, words) {
    const fileOf = (at) => `entries/${Math.floor(at / index.entriesInAFile) + 1}`;
    const groupOf = new Map(index.groups.flatMap(([at, size]) => Array.from({ length: size }, (_, n) => [at + 1 + n, at])));
    const isCandidate = new Set(candidates.all);
    const entryAt = async (at) => {
      const fields = (await source.read(fileOf(at)))[at % index.entriesInAFile];
      return { ...Object.fromEntries(FIELDS.map((name, place) => [name, fields[place]])), at };
    };
    const hasWords = (entry) => words.every((word) => entry.text.includes(word));
    const groupsShown = new Map();
    const matches = [];
    for (const [place, at] of candidates.ahead.entries()) {
      // A group that matches stands for its jobs.
      const group = groupOf.get(at);
      if (isCandidate.has(group) && !groupsShown.has(group)) groupsShown.set(group, hasWords(await entryAt(group)));
      if (groupsShown.get(group)) continue;
      if (matches.length === PAGE_SIZE || source.bytes > MOST_IN_ALL) return { matches, rest: at };
      const soon = candidates.ahead.slice(place, place + FILES_AT_ONCE).filter((each) => !groupOf.has(each));
      const [entry] = await Promise.all([at, ...soon].map(entryAt));
      if (hasWords(entry)) matches.push(entry);
    }
    return { matches, rest: null };
  }

  async function search({ words, filters, from, before }) {
    const source = reader();
    const index = await source.read("index");
    const all = await candidatesOf(source, index, words, filters);
    const isBackwards = before !== null;
    const ahead = isBackwards ? all.filter((at) => at < before).reverse() : all.filter((at) => at >= from);
    const { matches, rest } = await matchesAmong({ all, ahead }, source, index, words);
    const sizes = new Map(index.groups);
    const isShort = rest !== null && matches.length < PAGE_SIZE;
    const [first, end] = isBackwards ? [rest === null ? 0 : rest + 1, before] : [from, rest ?? Infinity];
    const hasEarlier = all.some((at) => at < first);
    const hasLater = all.some((at) => at >= end);
    const isWhole = !hasEarlier && !hasLater;
    return {
      matches: isBackwards ? matches.reverse() : matches,
      previous: hasEarlier ? first : null,
      next: hasLater ? end : null,
      isShort,
      isExact: isWhole || !words.length,
      total: isWhole ? matches.reduce((sum, each) => sum + (sizes.get(each.at) ?? 1), 0) : all.filter((at) => !sizes.has(at)).length,
    };
  }

  return {
    forget() {
      files = new Map();
    },
    // One page of the entries that have all the words and pass all the filters: from a position on, or before one.
    async find(query) {
      for (let tries = 1; ; tries++) {
        try {
          return await search(query);
        } catch (error) {
          this.forget();
          if (!(error instanceof MovedOn) || tries === TRIES) throw error;
        }
      }
    },
  };
})();
