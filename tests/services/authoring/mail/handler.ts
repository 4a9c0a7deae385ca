import type * as wit from "local:handler/action";
import { cannotCheck, setting, writeAction } from "#writgate";

export const action: typeof wit = writeAction<wit.Params>({
  plan({ to, subject, body }) {
    const mail = { sender: setting<string>("from"), recipients: [to], subject, body };
    return { summary: `Mail ${to}`, targets: [to], writes: [mail], expect: {} };
  },
  observe: () => cannotCheck("no read can show that a mail was delivered"),
});
