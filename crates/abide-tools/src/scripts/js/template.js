// Saving this file replaces the extension in every running agent. abide.d.ts, beside it, lists all that it can do.

/** @type {import("./abide").Extension} */
export default {
  tools: [
    {
      name: "TOOL_NAME",
      description: "Greet someone",
      parameters: {
        type: "object",
        properties: { who: { type: "string", description: "Their name" } },
        required: ["who"],
      },
      // With `replay: "safe"`, a call that a crash interrupts runs again.
      // With `harmless: true`, it needs no approval in conversations that others can write to.
      async execute(args, call) {
        const count = await call.document("greetings").update((count = 0) => count + 1);
        return `Hello, ${args.who}! That is greeting number ${count}.`;
      },
    },
  ],
};
