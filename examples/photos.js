// A photo library for the agent: it searches, downloads, and then looks at the picture with the built-in `read`.
//
// Copy this to ~/.abide/extensions/, set LIBRARY, and add PHOTOS_TOKEN='…' to ~/.abide/secrets.env. The library must
// answer GET /search?q=WORDS with [{id, title, taken}], and GET /photos/ID with the picture.

const LIBRARY = "http://127.0.0.1:8800";
const SUFFIXES = { "image/jpeg": "jpg", "image/png": "png", "image/gif": "gif", "image/webp": "webp" };

/** @param {import("./abide").Context} context */
async function get(context, path, query = {}) {
  const headers = { authorization: `Bearer ${context.secret("PHOTOS_TOKEN")}` };
  const response = await fetch(LIBRARY + path, { headers, query });
  if (!response.ok) throw new Error(`the library answered ${response.status} ${response.statusText}`);
  return response;
}

/** @returns {Promise<{id: string, title: string, taken: string}[]>} */
async function search(context, words) {
  return (await get(context, "/search", { q: words })).json();
}

/** @param {import("./abide").Context} context */
async function download(context, id) {
  // The id becomes part of a URL and of a path.
  if (!/^[\w-]+$/.test(id)) throw new Error(`${JSON.stringify(id)} is not the id of a photo`);
  const response = await get(context, `/photos/${id}`);
  const suffix = SUFFIXES[response.headers.get("content-type")?.split(";")[0]];
  if (!suffix) throw new Error(`photo ${id} is not a JPEG, PNG, GIF or WebP`);
  const path = `photos/${id}.${suffix}`;
  await context.files.write(path, await response.bytes());
  return path;
}

const strings = (name) => ({ type: "object", properties: { [name]: { type: "string" } }, required: [name] });

/** @type {import("./abide").Extension} */
export default {
  secrets: ["PHOTOS_TOKEN"],

  // None is `harmless`, so in a group chat the operator approves each call. List them in [approval] allow to share.
  tools: [
    {
      name: "photo_search",
      description: "Search the photo library",
      parameters: strings("query"),
      replay: "safe",
      async execute({ query }, call) {
        const photos = await search(call, query);
        return photos.map(({ id, title, taken }) => `${id}: ${title} (${taken})`).join("\n") || "Nothing was found.";
      },
    },
    {
      name: "photo_download",
      description: "Download a photo by its id. Then use read to see it.",
      parameters: strings("id"),
      replay: "safe",
      execute: async ({ id }, call) => `Saved ${await download(call, id)}`,
    },
    {
      name: "photo_download_all",
      description: "Download every photo that a search finds",
      parameters: strings("query"),
      replay: "safe",
      execute: ({ query }, call) => call.run("downloadAll", query),
    },
  ],

  tasks: {
    // One photo a step, so after a crash it goes on from the photo that it had reached.
    downloadAll: {
      async start(query, task) {
        const photos = await search(task, query);
        return task.next("download", { ids: photos.map(({ id }) => id), saved: 0 });
      },
      async download({ ids, saved }, task) {
        if (saved === ids.length) return task.done(`Saved ${saved} in photos/`);
        await download(task, ids[saved]);
        return task.next("download", { ids, saved: saved + 1 });
      },
    },
  },
};
