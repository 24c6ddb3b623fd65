// Images that have not been sent yet. They are too large for local storage, so it holds only their ids.

import { randomId } from "./browser";

export const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

export interface Attachment {
  id: string;
  name: string;
}

const STORE = "attachments";
const held = new Map<string, Blob>();
let database: Promise<IDBDatabase> | undefined;

const settled = <T>(request: IDBRequest<T>) =>
  new Promise<T>((resolve, reject) => {
    request.addEventListener("success", () => resolve(request.result));
    request.addEventListener("error", () => reject(request.error));
  });

/** A browser may refuse the database. Attachments then last only until the page is closed. */
async function withStore<T>(use: (store: IDBObjectStore) => IDBRequest<T>): Promise<T | undefined> {
  try {
    if (!database) {
      const opening = indexedDB.open("abide");
      opening.addEventListener("upgradeneeded", () => opening.result.createObjectStore(STORE));
      database = settled(opening);
    }
    return await settled(use((await database).transaction(STORE, "readwrite").objectStore(STORE)));
  } catch (error) {
    console.warn("Could not reach stored attachments", error);
  }
}

export async function keep(file: File): Promise<Attachment> {
  const id = randomId();
  // A copy, because the file may be moved or changed before it is sent.
  const bytes = new Blob([await file.arrayBuffer()], { type: file.type });
  held.set(id, bytes);
  await withStore((store) => store.put(bytes, id));
  return { id, name: file.name };
}

export const bytesOf = async ({ id }: Attachment): Promise<Blob | undefined> =>
  held.get(id) ?? withStore((store) => store.get(id));

export function forget({ id }: Attachment) {
  held.delete(id);
  void withStore((store) => store.delete(id));
}

export const base64 = (bytes: Blob) =>
  new Promise<string>((resolve, reject) => {
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve(String(reader.result).split(",")[1]!));
    reader.addEventListener("error", () => reject(reader.error));
    reader.readAsDataURL(bytes);
  });
