-- Puts each table, displayed equation and long formula in a box that site.css lets scroll.
local LONG = 60 -- characters of TeX; a shorter formula fits a phone's line

local function boxed(formula)
  if formula.mathtype == "DisplayMath" then
    return pandoc.Span(formula, { class = "scrolls" })
  elseif #formula.text > LONG then
    return pandoc.Span(formula, { class = "scrolls inline" })
  end
end

return {
  Math = boxed,
  Table = function(table) return pandoc.Div(table, { class = "scrolls" }) end,
}
