<?xml version="1.0" encoding="UTF-8"?>
<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"><w:body>
<w:p><w:pPr><w:jc w:val="left"/></w:pPr><w:r><w:t xml:space="preserve">The </w:t></w:r><w:bookmarkStart w:id="1"/>
<w:hyperlink><w:r><w:rPr><w:b/><w:lang w:val="en-GB"/></w:rPr><w:t>old café</w:t><w:tab/><w:br/><w:noBreakHyphen/></w:r></w:hyperlink>
<w:r><w:fldChar w:fldCharType="begin"/></w:r><w:r><w:instrText>PAGE</w:instrText></w:r><w:r><w:fldChar w:fldCharType="separate"/></w:r>
<w:r><w:t>two</w:t></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r><w:ins w:id="2"><w:r><w:t>opens</w:t></w:r></w:ins>
<w:r><w:pict><w:txbxContent><w:p><w:r><w:t>A box</w:t></w:r></w:p></w:txbxContent></w:pict></w:r></w:p>
<w:tbl><w:tr><w:tc><w:p><w:sdt><w:sdtContent><w:r><w:t>A cell</w:t></w:r></w:sdtContent></w:sdt></w:p></w:tc></w:tr></w:tbl>
</w:body></w:document>
