import { useEffect, useState } from "preact/hooks";

interface Props {
  /** The bytes are read again when this changes. */
  id: string;
  read: () => Promise<Blob | undefined>;
  alt: string;
  title?: string;
}

/** An image whose bytes no address gives. If they cannot be read, its description shows. */
export function Picture({ id, read, alt, title }: Props) {
  const [source, setSource] = useState<string>();
  useEffect(() => {
    const url = read().then(
      (bytes) => bytes && URL.createObjectURL(bytes),
      () => undefined,
    );
    void url.then(setSource);
    return () => void url.then((made) => made && URL.revokeObjectURL(made));
  }, [id]);
  return <img src={source} alt={alt} title={title} />;
}
